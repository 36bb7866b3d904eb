{% autoescape false %}
#!/bin/sh
# Repeats this study's commands in another folder. lesion_agreement {{ package_version }} wrote it, from commands/.
#
#   [VARIABLE=NEW_PLACE ...] sh reproduce.sh NEW_STUDY [further keys of train]
#
# It runs the code in commands/, so use it only if you trust the study's author.
STUDY=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd)
NEW_STUDY=${1:?Give a new folder for the study: sh reproduce.sh NEW_STUDY}
shift
[ "$NEW_STUDY" -ef "$STUDY" ] && { echo "Give another folder than the study's own." >&2; exit 1; }
PYTHON=${PYTHON:-python}
status=0

# Where the data was. A variable of the same name gives its new place.
{% for name, path, is_absolute in places %}
[ -n "${{ name }}" ] || {{ name }}={{ '' if is_absolute else '"$STUDY"/' }}{{ quote(path) }}
{% endfor %}
{% for name, path, _ in places if "{" not in path %}
[ -e "${{ name }}" ] || { echo "${{ name }} does not exist. Set {{ name }} to its new place." >&2; status=1; }
{% endfor %}
[ $status = 0 ] || exit 1
{% for run in lacking %}
echo {{ quote("The command of " ~ run ~ " was not kept, so that run is not repeated.") }} >&2
{% endfor %}
{% for step in steps %}

{% if step.command == "analyze" %}
[ $status = 0 ] || { echo "A command failed, so the study is incomplete, and was not analysed." >&2; exit 1; }
{% endif %}
{% if step.command == "train" %}
CODE=$STUDY/commands/{{ quote(step.folder) }}/code
PYTHONPATH=$CODE${PYTHONPATH:+:$PYTHONPATH} "$PYTHON" -BP {% if step.has_cells %}-c '
import os, pickle, sys, lesion_agreement.train
if sys.version_info[:2] != ({{ step.python | join(", ") }}):
    sys.exit("The cells of the notebook were kept for Python {{ step.python | join(".") }}. Set PYTHON to that one.")
globals().update(pickle.load(open(os.path.join(sys.argv.pop(1), "cells.pickle"), "rb")))
lesion_agreement.train.main()' "$CODE" \
{% else %}-m lesion_agreement.train \
{% endif %}
{% else %}
"$PYTHON" -P -m lesion_agreement.{{ step.command }} \
{% endif %}
{% for word in step.words %}
    {{ word }} \
{% endfor %}
    {{ '"$@" output_dir' if step.command == "train" else "study" }}="$NEW_STUDY" || status=1
{% for run in step.runs if run in gone %}
# This run was taken out of the first study.
rm -f -- "$NEW_STUDY"/planned/{{ quote(run) }}
mkdir -p -- "$NEW_STUDY/taken_out" && mv -- "$NEW_STUDY"/runs/{{ quote(run) }} "$NEW_STUDY/taken_out"
{% endfor %}
{% endfor %}

if [ $status = 0 ] && [ -f "$STUDY/results.csv" ] && [ -f "$NEW_STUDY/results.csv" ]; then
    if cmp -s "$STUDY/results.csv" "$NEW_STUDY/results.csv"; then
        echo "The scores are the same: results.csv equals that of the first study."
    else
        echo "results.csv differs from that of the first study. Was that analysed after its last run?"
        echo "Other data, versions, processors or threads change the scores, and so does a GPU."
    fi
fi
exit $status
{% endautoescape %}
