# Lets an overlay's `images` reach BORG_SERVER_IMAGE.
images:
  - {kind: Deployment, path: spec/template/spec/containers/env/value}
