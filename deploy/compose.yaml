# The whole production portal on one container host. See docs/production.md.
name: roost

x-roost: &roost
  image: localhost/roost
  pull_policy: never
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: roost.env
  environment:
    ROOST_DATABASE_URL: postgresql://roost:${POSTGRES_PASSWORD:?Choose one of letters and digits}@postgres/roost
    ROOST_REDIS_URL: redis://redis/0
    ROOST_HOST: 0.0.0.0
    ROOST_PROXIES: 172.29.70.10
  volumes:
    - data:/var/lib/roost
  ulimits: &files
    nofile: 65536
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [-c, max_connections=200]
    shm_size: 256m
    environment:
      POSTGRES_USER: roost
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: during its first start, it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, roost]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    restart: unless-stopped
    command: [--save, ""]

  migrate:
    <<: *roost
    build:
      context: ..
      dockerfile: deploy/Containerfile
    command: [manage, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  certificate:
    <<: *roost
    entrypoint: [sh, -c, "while roost manage server_certificate; do sleep 1d; done"]
    healthcheck:
      test: [CMD, test, -e, /var/lib/roost/server.pem]
      interval: 5s

  # Their addresses are fixed, since nginx looks up no names while it runs.
  web-1:
    <<: *roost
    command: [serve, web]
    networks: { default: { ipv4_address: 172.29.70.11 } }
  web-2:
    <<: *roost
    command: [serve, web]
    networks: { default: { ipv4_address: 172.29.70.12 } }

  dispatcher:
    <<: *roost
    command: [serve, dispatcher]
    deploy: { replicas: 2 }
  worker:
    <<: *roost
    command: [serve, worker]
  beat:
    <<: *roost
    command: [serve, beat]

  nginx:
    image: nginx:stable
    restart: unless-stopped
    init: true
    user: "970:970"
    # The reload takes up a renewed certificate.
    entrypoint:
      - sh
      - -c
      - |
        while sleep 7d; do kill -HUP $$$$; done &
        exec nginx -e stderr -c /etc/roost/nginx/nginx.conf
    ports: ["80:80", "443:443"]
    networks: { default: { ipv4_address: 172.29.70.10 } }
    sysctls: { net.ipv4.ip_unprivileged_port_start: 0 }
    ulimits: *files
    tmpfs: ["/var/cache/roost-nginx:uid=970,gid=970"]
    volumes:
      - ./nginx/nginx.conf:/etc/roost/nginx/nginx.conf:ro
      - ./nginx/headers.conf:/etc/roost/nginx/headers.conf:ro
      - data:/var/lib/roost:ro
    configs:
      - { source: web-processes, target: /etc/roost/nginx/web-processes.conf }
    depends_on:
      certificate:
        condition: service_healthy

configs:
  web-processes:
    content: |
      server 172.29.70.11:8001 max_fails=0;
      server 172.29.70.12:8001 max_fails=0;

networks:
  default:
    ipam:
      config: [{ subnet: 172.29.70.0/24, ip_range: 172.29.70.128/25 }]

volumes:
  data:
  postgres:
