apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - class-syncer.yaml
images:
  - name: class-syncer
    newName: class-syncer  # the repository that you pushed the image to
