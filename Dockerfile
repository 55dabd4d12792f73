# The guard and the proxy, without torch. See docs/deployment.md.
FROM python:3.11-slim AS build
COPY pyproject.toml setup.py constraints.txt README.md LICENSE /opt/source/
COPY safe_dialog /opt/source/safe_dialog
RUN python -m venv /opt/safe-dialog
RUN SAFE_DIALOG_SLIM=1 /opt/safe-dialog/bin/pip install --no-compile --no-cache-dir \
    --constraint /opt/source/constraints.txt /opt/source
RUN mkdir /opt/data

FROM python:3.11-slim
COPY --from=build /opt/safe-dialog /opt/safe-dialog
COPY --from=build --chown=10001:10001 /opt/data /opt/data
USER 10001:10001
WORKDIR /opt/data
ENV SAFE_DIALOG_HOME=/opt/data/cache
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["/opt/safe-dialog/bin/safe-dialog", "serve", "--host", "0.0.0.0", "--no-page"]
