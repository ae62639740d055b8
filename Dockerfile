# `docker compose build` makes the target `cpu`. `gpu` adds segment-anything and diffusers.
FROM python:3.14-slim AS base
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore \
    PIP_CONSTRAINT=/etc/waterline-constraints.txt WATERLINE_DATA=/data HF_HOME=/models/hub TORCH_HOME=/models/torch
RUN useradd --uid 10001 --create-home waterline && install -d -o waterline -m 700 /data /models /backups
COPY constraints.txt /etc/waterline-constraints.txt
# A layer of its own, as it is 3 GB and seldom changes.
RUN pip install torch torchvision
WORKDIR /home/waterline
EXPOSE 8000
ENTRYPOINT ["waterline"]
CMD ["serve", "--host", "0.0.0.0"]

FROM base AS gpu
RUN --mount=target=/source pip install "/source[city,sam,inpaint]"
USER waterline

FROM base AS cpu
RUN --mount=target=/source pip install "/source[city]"
USER waterline
