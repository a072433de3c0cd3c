# `docker compose up` prints the console's link. See docs/portal.md.
services:
  webhooks:
    build: .
    restart: unless-stopped
    stop_grace_period: 2m
    shm_size: 256mb
    ports:
      - 127.0.0.1:8071:8071  # the API and the portal
      - 127.0.0.1:5471:5471  # PostgreSQL
    volumes:
      - data:/data  # the database and its master key
    # Each is optional, and is taken from your shell or from a file named .env.
    environment:
      - WEBHOOKS_SOURCE  # a database whose outbox is collected, such as postgresql://collector:password@db.example.com/app
      - WEBHOOKS_PUBLIC_URL
      - WEBHOOKS_PORTAL_NAME
      - WEBHOOKS_PORTAL_ACCENT
      - WEBHOOKS_PORTAL_FRAME_ORIGINS

volumes:
  data:
