# Two replicas on one PostgreSQL, behind one port. See docs/service.md.
services:
  proxy:
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:8000:8000"]
    configs:
      - {source: proxy, target: /etc/nginx/conf.d/default.conf}
    depends_on:
      context: {condition: service_healthy}
    restart: unless-stopped

  context:
    build: .
    command: [serve, --transport, http, --host, 0.0.0.0]
    environment:
      MCP_CONTEXT_STORE: postgresql://context@database/context
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set a password for the database}
      MCP_CONTEXT_TOKENS: ${MCP_CONTEXT_TOKENS:?Set namespace=token pairs}
      MCP_CONTEXT_ALLOWED_HOSTS: ${MCP_CONTEXT_ALLOWED_HOSTS:-}
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
    stop_grace_period: 40s
    depends_on:
      database: {condition: service_healthy}
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: context
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set a password for the database}
    volumes: ["history:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, context]
      interval: 5s
    restart: unless-stopped

configs:
  proxy:
    content: |
      resolver 127.0.0.11 valid=5s;
      server {
        listen 8000;
        access_log off;
        # The server applies its own limit, and names it.
        client_max_body_size 0;
        location / {
          # As a variable, the name is looked up again when replicas come and go.
          set $$replicas http://context:8000;
          proxy_pass $$replicas;
          proxy_http_version 1.1;
          proxy_set_header Host $$http_host;
          proxy_connect_timeout 2s;
          proxy_read_timeout 300s;
          # Conversations stay off the proxy's disk.
          proxy_request_buffering off;
          proxy_buffering off;
        }
      }

volumes:
  history:
