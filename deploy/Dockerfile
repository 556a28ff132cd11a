FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY services services
RUN python -m venv /opt/runwire \
    && /opt/runwire/bin/pip install --no-cache-dir -c constraints.txt '.[all]'

FROM python:3.12-slim AS runtime
COPY --from=build /opt/runwire /opt/runwire
ENV PATH=/opt/runwire/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 runwire && install -d -o runwire /data
USER 10001
WORKDIR /home/runwire
EXPOSE 8420
ENTRYPOINT ["runwire"]

# For JavaScript graphs. Build it with `--target javascript`.
FROM runtime AS javascript
COPY --from=node:22-slim /usr/local/bin/node /usr/local/bin/node
COPY --from=node:22-slim /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
ENV PATH=/home/runwire/.local/bin:$PATH
RUN mkdir -p .local/bin && ln -s /usr/local/lib/node_modules/npm/bin/npm-cli.js .local/bin/npm

FROM runtime
