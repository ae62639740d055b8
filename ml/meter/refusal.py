"""Reasons to refuse a meter photo, each with advice for the photographer."""

from ml.measurement import RefusalReason

NOT_FOUND = RefusalReason(
    "No counter, display or dial was found in the photo.",
    "Point it out, or photograph it from nearer, so that it fills a third of the picture or more.",
)
NOT_AT_TAP = RefusalReason(
    "No legible counter or dial was found at that spot.", "Point at its middle, or photograph it from nearer."
)
BLANK = RefusalReason(
    "No digits were seen, only what looks like a blank display.",
    "Press the meter's button to wake it, and photograph it while it shows the total.",
)
TEST_SCREEN = RefusalReason(
    "The display shows its test screen, with every segment lit.", "Wait until it shows the total, and photograph that."
)
ILLEGIBLE = RefusalReason(
    "The digits can't be read: they are blurred, fogged, hidden or under glare.",
    "Wipe the glass, hold the camera still, and light the meter from one side instead of with the flash.",
)
CUT_OFF = RefusalReason(
    "The counter runs off the edge of the photo, so digits may be missing.",
    "Step back until the whole counter is in the picture, with some room at both ends.",
)
NO_SCALE = RefusalReason(
    "A dial was found, but too few of its numerals can be read to know its scale.",
    "Photograph it square on, from nearer and in better light.",
)
NO_NEEDLE = RefusalReason(
    "A dial was found, but not its needle.", "Photograph it square on, with no reflection or shadow across the glass."
)
