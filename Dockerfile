ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY config/constraints.txt config/
COPY syncer syncer
# pip compiles the bytecode here, since a read-only filesystem cannot keep it later.
RUN python -m venv --without-pip /opt/syncer
RUN python -m pip --python /opt/syncer install --no-cache-dir --constraint config/constraints.txt .

FROM ${BASE}
COPY --from=build /opt/syncer /opt/syncer
ENV PATH=/opt/syncer/bin:$PATH
# A number, because the kubelet cannot check a name against runAsNonRoot.
USER 65532:65532
EXPOSE 8080 9443
ENTRYPOINT ["syncer"]
CMD ["run", "--metrics-bind-address=:8080"]
