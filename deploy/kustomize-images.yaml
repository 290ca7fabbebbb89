# Makes an overlay's `images` setting also apply to BORG_SERVER_IMAGE.
images:
  - {kind: Deployment, path: spec/template/spec/containers/env/value}
