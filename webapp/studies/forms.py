"""Forms that create, rename and label a study."""

import random
from typing import Any, cast
from uuid import UUID

from django import forms
from django.db.models import QuerySet

from ml.flood.vehicles.body_types import BODY_TYPES
from webapp.accounts.models import Role, User
from webapp.studies.models import Study
from webapp.submissions.models import REJECTED, Reading

MAX_PHOTOS = 500


class StudyForm(forms.Form):
    """A new study's name, photo source and participants."""

    name = forms.CharField(max_length=100)
    source = forms.ChoiceField(label="Photos")
    count = forms.IntegerField(
        label="At most", min_value=1, max_value=MAX_PHOTOS, initial=50, help_text="They are drawn at random."
    )
    people = forms.ModelMultipleChoiceField(
        User.objects.none(), widget=forms.CheckboxSelectMultiple, label="Who labels them"
    )

    def __init__(self, user: User, selected_pks: list[UUID], data: Any) -> None:
        super().__init__(data, label_suffix="", initial={"people": [user]})
        floods = Reading.objects.filter_visible_to(user).filter(kind="flood").exclude(status=REJECTED)
        sources = (
            {"ticked": (f"The {len(selected_pks)} that I ticked", floods.filter(pk__in=selected_pks))}
            if selected_pks
            else {}
        )
        people = User.objects.filter(team=user.team)
        if user.role != Role.ANALYST:
            sources["citizens"] = ("Citizens' reports", floods.filter(team=None))
            people |= User.objects.exclude(role=Role.ANALYST)
        self._sources = sources | {"team": ("My team's flood photos", floods.filter(team=user.team))}
        cast(forms.ChoiceField, self.fields["source"]).choices = [
            (key, name) for key, (name, _) in self._sources.items()
        ]
        cast(Any, self.fields["people"]).queryset = people.filter(is_active=True).order_by("username")

    def clean(self) -> None:
        """Sample `self.photos` from the source, and check that every participant can access them."""
        if self.errors:
            return
        cleaned_data = self.cleaned_data
        candidates: QuerySet[Reading] = self._sources[cleaned_data["source"]][1].filter(run__isnull=False)
        pks = list(candidates.values_list("pk", flat=True))
        self.photos = random.sample(pks, min(cleaned_data["count"], len(pks)))
        if not self.photos:
            self.add_error("source", "There is no measured flood photo among those.")
        for person in cleaned_data["people"]:
            if Reading.objects.filter_visible_to(person).filter(pk__in=self.photos).count() < len(self.photos):
                self.add_error("people", f"{person} may not see all of those photos.")


class LabelForm(forms.Form):
    """A reference body type and a depth in cm, or `unclear` if the participant cannot determine them."""

    photo = forms.UUIDField()
    reference = forms.ChoiceField(choices=[(body, body) for body in BODY_TYPES], required=False)
    depth = forms.FloatField(min_value=0, max_value=1000, required=False)
    unclear = forms.BooleanField(required=False)

    def clean(self) -> None:
        cleaned_data = self.cleaned_data
        if not cleaned_data.get("unclear") and (not cleaned_data.get("reference") or cleaned_data.get("depth") is None):
            raise forms.ValidationError("Choose a vehicle and set the water, or say that you can't tell.")


class RenameForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Study
        fields = ["name"]
