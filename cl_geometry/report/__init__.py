"""The self-contained HTML page that describes a geometry or a comparison."""
