defaults:
  - command
  - _self_

dataset: ??? # imapp, isic2016, isic2017, isic2018, isic2018_task2, isic2018_task3 or less_is_more_lists
output_dir: null # outputs/downloads/<dataset>

splits: [] # of a challenge: train, validation, test; none means all

test_images: 2000 # IMA++: how many images with one mask go into test.csv
test_seed: 0 # IMA++: of that draw
skip_missing_images: false # IMA++: leave out images that the archive does not offer

retries: 8 # failures in a row before giving up
backoff: 1.0 # seconds; the pause doubles with each failure, unless the server asks for another

urls:
  challenges: https://isic-archive.s3.amazonaws.com/challenges # where the ISIC challenges' zip files are
  imapp: https://zenodo.org/records/14201693/files # IMA++'s masks and tables
  isic_api: https://api.isic-archive.com/api/v2 # the ISIC Archive's API
  lists: https://raw.githubusercontent.com/vribeiro1/skin-lesion-segmentation-agreement/HEAD/learning/data # the lists of Less is More

hydra:
  help:
    header: |
      Fetch a public data set into a folder that data.root accepts. Run it again to continue.

        python -m lesion_agreement.download dataset=imapp
        python -m lesion_agreement.download dataset=isic2018 output_dir=/data/isic2018
        python -m lesion_agreement.download dataset=isic2017 splits=test
        python -m lesion_agreement.download dataset=isic2018_task3
        python -m lesion_agreement.download dataset=less_is_more_lists
