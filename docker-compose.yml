# A Qdrant server for this machine alone: docker compose up --detach --wait
services:
  qdrant:
    image: qdrant/qdrant:v1.21.0
    restart: unless-stopped
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
      # Or any web page open in a browser here could read and change the collections.
      QDRANT__SERVICE__ENABLE_CORS: "false"
    ports:
      - "127.0.0.1:6333:6333" # REST
      - "127.0.0.1:6334:6334" # gRPC
    volumes:
      - qdrant-storage:/qdrant/storage
      - qdrant-snapshots:/qdrant/snapshots
    healthcheck:
      # The image has bash, and neither curl nor wget.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/6333 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -q ' 200 ' <&3
      interval: 5s
      timeout: 3s
      retries: 12

  # The search page and JSON API for an existing collection. See docs/deployment.md.
  serve:
    profiles: [serve]
    build: .
    restart: unless-stopped
    depends_on:
      qdrant:
        condition: service_healthy
    environment:
      QDRANT_LIR_URL: http://qdrant:6333
      QDRANT_LIR_COLLECTION: ${QDRANT_LIR_COLLECTION:-documents}
      QDRANT_LIR_API_KEY: ${QDRANT_LIR_API_KEY:-} # `serve` does not start without one.
    ports:
      - "127.0.0.1:8000:8000"

volumes:
  qdrant-storage:
  qdrant-snapshots:
