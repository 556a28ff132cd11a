FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY services services
RUN python -m venv /opt/runwire \
    && /opt/runwire/bin/pip install --no-cache-dir -c constraints.txt '.[all]'

FROM python:3.12-slim
COPY --from=build /opt/runwire /opt/runwire
ENV PATH=/opt/runwire/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 runwire && install -d -o runwire /data
USER 10001
WORKDIR /home/runwire
EXPOSE 8420
ENTRYPOINT ["runwire"]
