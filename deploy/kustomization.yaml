# The CRDs are left out, so that `kubectl delete -k` cannot delete them. Apply crds/crds.yaml first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator-deployment.yaml
configurations:
  - kustomize-images.yaml
