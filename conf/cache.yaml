defaults:
  - command
  - _self_

cache_dir: null # null: the user's cache folder
clear: null # features | all. Whatever a command needs again, it makes again

hydra:
  help:
    header: |
      Show what the cache holds, or clear it. Your data and your studies are never touched.

        python -m lesion_agreement.cache
        python -m lesion_agreement.cache clear=features
