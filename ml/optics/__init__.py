"""Camera geometry shared by planes and tanks: lens models, calibration and plane-to-image mapping."""
