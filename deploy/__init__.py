"""What a site installs for a production portal. See docs/production.md."""
