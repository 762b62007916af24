#!/bin/sh
# The container's own arguments come last, so they override these. With exec, SIGTERM reaches the
# server, which then drains.
exec /usr/bin/tensorflow_model_server --port=8500 --rest_api_port=8501 \
  --model_name="$MODEL_NAME" --model_base_path="$MODEL_BASE_PATH/$MODEL_NAME" "$@"
