"""The stored format: manifest, points, versions, tenants, filters and migration."""
