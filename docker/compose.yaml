# Label Studio and Pacer. `sh docker/init.sh` writes the .env file with the login and secrets.
name: pacer

services:
  label-studio:
    image: heartexlabs/label-studio:1.23.2
    command: [label-studio, start, --no-browser, --enable-legacy-api-token]
    restart: unless-stopped
    ports:
      - 127.0.0.1:${LABEL_STUDIO_PORT:-8080}:8080
    environment:
      LABEL_STUDIO_USERNAME: ${LABEL_STUDIO_USERNAME:?run docker/init.sh}
      LABEL_STUDIO_PASSWORD: ${LABEL_STUDIO_PASSWORD:?run docker/init.sh}
      LABEL_STUDIO_USER_TOKEN: ${LABEL_STUDIO_API_KEY:?run docker/init.sh}
      DISABLE_SIGNUP_WITHOUT_LINK: "true"
      # Pacer has a private address, which Label Studio otherwise refuses.
      ML_BLOCK_LOCAL_IP: "false"
      SSRF_PROTECTION_ENABLED: "false"
      LOCAL_FILES_SERVING_ENABLED: "true"
      LOCAL_FILES_DOCUMENT_ROOT: /media
      # The limit on an uploaded video, which is streamed to disk. It would be 250 MB.
      DATA_UPLOAD_MAX_MEMORY_SIZE: "68719476736"
      CORS_ALLOW_ALL_ORIGINS: "false"
      COLLECT_ANALYTICS: "false"
      LATEST_VERSION_CHECK: "false"
      SENTRY_DSN: ""
      FRONTEND_SENTRY_DSN: ""
    volumes:
      - label-studio:/label-studio/data
      - ${MEDIA:-./media}:/media:ro
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]
      interval: 10s
      start_period: 5m

  pacer:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    image: pacer:cpu
    pull_policy: build
    command: [serve, --host, 0.0.0.0, --attach-new-projects]
    init: true
    restart: unless-stopped
    depends_on:
      label-studio:
        condition: service_healthy
    networks:
      default:
        # Label Studio refuses a webhook to a host name without a dot.
        aliases: [pacer.internal]
    environment:
      LABEL_STUDIO_URL: http://label-studio:8080
      LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:?run docker/init.sh}
      PACER_URL: http://pacer.internal:9090
      BASIC_AUTH_USER: pacer
      BASIC_AUTH_PASS: ${BASIC_AUTH_PASS:?run docker/init.sh}
      LOCAL_FILES_DOCUMENT_ROOT: /media
      PACER_DETECTOR: ${PACER_DETECTOR:-}
      PACER_EMBEDDER: ${PACER_EMBEDDER:-}
      PACER_ANALYSIS_FPS: ${PACER_ANALYSIS_FPS:-}
      PACER_DETECTOR_SIZE: ${PACER_DETECTOR_SIZE:-}
      PACER_DEVICE: ${PACER_DEVICE:-}
      PACER_INT8: ${PACER_INT8:-}
      PACER_TRAINING_STEPS: ${PACER_TRAINING_STEPS:-}
      PACER_CORES: ${PACER_CORES:-}
      PACER_CACHE_GB: ${PACER_CACHE_GB:-}
      PACER_OPEN_WAIT: ${PACER_OPEN_WAIT:-}
    volumes:
      - pacer:/data
      - ${MEDIA:-./media}:/media:ro

volumes:
  label-studio:
  pacer:
