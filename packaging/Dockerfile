# UNTESTED: no container engine has built this file. It runs on the CPU.
#
#   docker build --file packaging/Dockerfile --tag lockstep .
#   docker run --publish 127.0.0.1:8000:8000 --volume lockstep:/var/cache/lockstep lockstep serve [MODEL]

FROM debian:12 AS build
COPY . /src
RUN /src/run package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build/packages,target=/packages \
    apt-get update && \
    apt-get install --yes --no-install-recommends /packages/*.deb && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --system lockstep && \
    install --directory --owner lockstep /var/cache/lockstep
USER lockstep
ENV HF_HOME=/var/cache/lockstep
# A published port cannot reach the container's loopback. --publish decides who can connect.
ENV LOCKSTEP_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["lockstep"]
CMD ["serve"]
