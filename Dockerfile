FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/everwas \
    && /opt/everwas/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -r /var/lib/apt/lists \
    && useradd --create-home --uid 10001 everwas \
    && install --directory --owner everwas /var/cache/everwas
COPY --from=build /opt/everwas /opt/everwas
ENV PATH=/opt/everwas/bin:$PATH EVERWAS_EMBEDDED=false EVERWAS_CACHE=/var/cache/everwas
USER everwas
WORKDIR /home/everwas
EXPOSE 8770
CMD ["everwas", "serve", "--host", "0.0.0.0"]
