# syntax=docker/dockerfile:1
# From the repository's root:
#   docker build -f deploy/Dockerfile --build-context project=DIR -t agent-reach .

# Empty, unless --build-context names a project folder.
FROM scratch AS project

FROM python:3.11-slim
# tini reaps what the children of tools leave behind.
RUN apt-get update && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp reach \
    && install -d -o reach -g reach -m 700 /var/lib/reach
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres]"

WORKDIR /project
# Hidden files stay out, and with them the project's secrets and data.
RUN --mount=type=bind,from=project,target=/source \
    tar -C /source --exclude='.[!/]*' -cf - . | tar -xf - --no-same-owner && chmod -R a+rX .
RUN if [ -f requirements.txt ]; then pip install --no-cache-dir --requirement requirements.txt; fi

ENV REACH_DATA=/var/lib/reach
USER 10001:10001
EXPOSE 8080 8081
ENTRYPOINT ["tini", "--", "reach"]
CMD ["--help"]
