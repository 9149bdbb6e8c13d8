# The base install with a prepared model. The container needs no network. See docs/deployment.md.
FROM python:3.14-slim AS build
ARG PRESET=default
COPY pyproject.toml README.md /source/
COPY qdrant_lir /source/qdrant_lir
RUN python -m venv /opt/qdrant-lir \
    && /opt/qdrant-lir/bin/pip install --no-cache-dir /source \
    && /opt/qdrant-lir/bin/qdrant-lir prepare --preset "$PRESET" --output /opt/model

FROM python:3.14-slim
COPY --from=build /opt /opt
RUN useradd --uid 10001 --create-home app && install --directory --owner app /data
USER app
WORKDIR /data
VOLUME /data
ENV PATH=/opt/qdrant-lir/bin:$PATH QDRANT_LIR_MODEL=/opt/model HF_HUB_OFFLINE=1
EXPOSE 8000
ENTRYPOINT ["qdrant-lir"]
CMD ["serve", "--host", "0.0.0.0"]
