"""Imports the operations of Swagger 2.0 and OpenAPI 3 documents as tools."""
