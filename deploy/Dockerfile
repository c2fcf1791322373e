# One image for each program in cmd/, chosen with --build-arg PROGRAM=controller.
# The default target compiles it, and needs BuildKit. --target prebuilt takes it from bin/, and pulls nothing.

FROM scratch AS base
LABEL org.opencontainers.image.source=https://github.com/basalt-sh/basalt \
      org.opencontainers.image.licenses=Apache-2.0
# This also makes /data, so that a new volume mounted there belongs to the user.
COPY --chown=65532:65532 LICENSE /data/LICENSE
USER 65532:65532
ENTRYPOINT ["/basalt"]

# It comes before the compiler's stage because the classic builder builds every earlier stage.
FROM base AS prebuilt
ARG PROGRAM
COPY bin/basalt-${PROGRAM} /basalt

# All the images share this stage, so Kubernetes is compiled once for each architecture.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY deploy deploy
COPY examples examples
COPY internal internal
COPY pkg pkg
COPY services services
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -ldflags='-s -w' -o /out/ ./cmd/...

FROM base AS source
ARG PROGRAM
COPY --from=build /out/basalt-${PROGRAM} /basalt
