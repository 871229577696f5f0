rule find_speech:
    """Speech and voices in a part of the recordings that several jobs transcribe, into the store."""
    input:
        plan=FIND_SPEECH.plan,
    output:
        FIND_SPEECH.done,
    log:
        FIND_SPEECH.log,
    benchmark:
        FIND_SPEECH.benchmark
    priority: FIND_SPEECH.priority
    conda:
        ENVIRONMENT
    threads: FIND_SPEECH.threads
    resources:
        **FIND_SPEECH.resources(),
    params:
        job=FIND_SPEECH.frozen_job,
    script:
        "../workflow_scripts/extract.py"


rule transcribe:
    """Finds speech, speakers and words in a shard of the recordings, into the store."""
    input:
        plan=TRANSCRIBE.plan,
        speech=TRANSCRIBE.outputs_of("find_speech"),
    output:
        TRANSCRIBE.done,
    log:
        TRANSCRIBE.log,
    benchmark:
        TRANSCRIBE.benchmark
    priority: TRANSCRIBE.priority
    conda:
        ENVIRONMENT
    threads: TRANSCRIBE.threads
    resources:
        **TRANSCRIBE.resources(),
    params:
        job=TRANSCRIBE.frozen_job,
    script:
        "../workflow_scripts/transcribe.py"


checkpoint transcribed:
    """The utterances are known from here on, and the other jobs enter the DAG."""
    input:
        plan=TRANSCRIBED.plan,
        transcripts=TRANSCRIBED.outputs_of("transcribe"),
    output:
        TRANSCRIBED.done,
    log:
        TRANSCRIBED.log,
    benchmark:
        TRANSCRIBED.benchmark
    priority: TRANSCRIBED.priority
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=TRANSCRIBED.frozen_job,
    script:
        "../workflow_scripts/transcribe.py"


rule segment:
    """The table of utterances, with any uncut recordings cut at their pauses."""
    input:
        plan=SEGMENT.plan,
        transcripts=SEGMENT.outputs_of("transcribe"),
    output:
        utterances=replaced("utterances.csv"),
    log:
        SEGMENT.log,
    benchmark:
        SEGMENT.benchmark
    priority: SEGMENT.priority
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=SEGMENT.frozen_job,
    script:
        "../workflow_scripts/segment.py"
