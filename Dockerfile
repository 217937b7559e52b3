# The forwarder and your functions in one image. Works unchanged in Rouse's repository and in any project that has
# Rouse as a dependency, a package-lock.json and a functions/ folder.
#
#   docker buildx build --platform linux/amd64,linux/arm64 --tag IMAGE --push .

# The result is plain JavaScript, so it is built once, on the builder's own platform, with no emulation.
# Unlike the slim image, this one has git, for a dependency on a git URL.
FROM --platform=$BUILDPLATFORM node:24 AS build
# Names with commas between. Empty: all of functions/.
ARG FUNCTIONS=""
WORKDIR /project
COPY . .
RUN npm ci --include=dev --ignore-scripts
# Rouse's own repository, and a Rouse from a git URL, have to build the command first.
RUN ROUSE="$(node -p 'path.dirname(require.resolve("rouse/package.json"))')" \
  && node "$ROUSE/infra/build/prepare.js" \
  && node "$ROUSE/infra/install/image.js" .rouse/image \
  && node "$ROUSE/dist/cli.js" build --functions "$FUNCTIONS" --out .rouse/image/functions

FROM node:24-slim
COPY --from=build /project/.rouse/image /app
ENV ROUSE_BUILT=/app/functions
# The pod names no user, and the kubelet can tell that this one is not root only if it is a number.
USER 65532:65532
WORKDIR /app
ENTRYPOINT ["node", "/app/cli.js"]
CMD ["--help"]
