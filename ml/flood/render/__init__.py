"""A small ray caster for vehicles standing in water."""
