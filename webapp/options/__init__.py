"""Installation-wide options that an admin sets, and visitors' language and unit preferences."""
