# Build the image in the repository's top folder: docker build -f deploy/Dockerfile -t longhold .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=postgresql,mysql,rabbitmq,redis,s3,ldap
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/longhold && /opt/longhold/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM debian:bookworm-slim AS sftp
RUN apt-get update && apt-get install -y --no-install-recommends openssh-server \
    && rm -r /var/lib/apt/lists/* /etc/ssh/ssh_host_* && mkdir -p /run/sshd
# The group has the same id as longhold's group, so that the workers can move uploaded packages.
RUN groupadd --gid 900 depositors && useradd --uid 901 --gid 900 --password '*' depositor \
    && install -d -m 755 /srv/sftp/depositor /var/lib/ssh
COPY deploy/sftp.conf /etc/ssh/sshd_config.d/

FROM python:3.11-slim-bookworm AS longhold
# 7-Zip opens the packages whose compression method py7zr lacks.
RUN apt-get update && apt-get install -y --no-install-recommends p7zip-full && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/longhold /opt/longhold
RUN groupadd --gid 900 longhold && useradd --uid 900 --gid 900 longhold \
    && install -d -o longhold -g longhold -m 2770 \
    /var/lib/longhold /srv/longhold/store /srv/longhold/upload /srv/longhold/receipts
ENV PATH=/opt/longhold/bin:$PATH LONGHOLD_HOME=/var/lib/longhold LONGHOLD_WEB_HOST=0.0.0.0
USER longhold
VOLUME /var/lib/longhold
EXPOSE 8000
ENTRYPOINT ["longhold"]
CMD ["serve"]
