# For `mlflow run` to build an environment, set DRE_SOURCE to the absolute path of this checkout.
python: "3.11"
build_dependencies:
  - pip
dependencies:
  - ${DRE_SOURCE}
