"""The names under which Kubernetes knows the resource."""

GROUP = "serving.modelet.dev"
VERSION = "v1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "InferenceService"
PLURAL = "inferenceservices"
SHORT_NAME = "msvc"

REFRESH_ANNOTATION = f"{GROUP}/refresh"
SETTINGS_ANNOTATION = f"{GROUP}/settings"
NAME_LABEL = f"{GROUP}/name"
REVISION_LABEL = f"{GROUP}/revision"
