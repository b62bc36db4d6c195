# Added to compose.yaml, runs Pacer on an NVIDIA GPU.
services:
  pacer:
    build:
      target: cuda
    image: pacer:cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
