defaults:
  - command
  - data: default
  - _self_
  - task: segmentation
  - task/keys/${task}
  - recipe: default
  - recipe/${task}/${recipe}
  - experiment: null
  - logger: null
  - launcher: null

output_dir: null # the study folder; null: outputs/<experiment, else the data's name>
dry_run: false # check the data, fill the cache, fetch the weights, list the work left and write manifest.csv
jobs: auto # runs at once on this machine; auto: one for each core, or up to four for each GPU, as memory allows
seed: 0 # the replicate; it never changes the split
cross_validation: null # K: K runs that test each image once, as the test set out_of_fold
left_out_fold: null # train only this one of them, counted from 0
init: null # a run or its best.ckpt, whose weights this run starts from
test_sets: {} # added as +test_sets.NAME=DIR; of data with an official split, the test part is used
callbacks: {} # Lightning's, as +callbacks.NAME._target_=CLASS

model: # synthesis takes only the first of these
  pretrained: true # false: start from random weights
  probe: false # a small head on the frozen encoder stands in for the model, as in recipe=probe
  views: 2 # of each training image, whose features a probe keeps in the cache
  frozen_stages: 0 # a pretrained encoder's first stages, which then do not learn
  frozen_depthwise: false # nor do its depthwise kernels, whose gradients are slow on a CPU

data:
  num_workers: null # null: none on a CPU, up to 8 beside a GPU

optimizer:
  encoder_lr_factor: null # a pretrained encoder learns at this share of optimizer.lr
  momentum: null # of SGD, or Adam's first beta; null: 0.9

trainer: # +trainer.FLAG adds any other flag of Lightning's Trainer
  accelerator: auto # auto | cpu | gpu
  devices: 1 # one training uses one device
  precision: auto # auto | 32-true | bf16-mixed | 16-mixed; one that you name is part of the run's name
  compile: false # turn torch.compile on
  cuda_graphs: false # on a GPU, compile with mode=reduce-overhead
  steps_per_epoch: null # null: one pass over the images
  patience: null # stop after this many epochs without a better validation score

hydra:
  mode: MULTIRUN # a single training is a sweep of one
  sweeper:
    _target_: hydra_plugins.lesion_agreement_sweeper.StudySweeper
  help:
    header: |
      Train networks, and score each on every test set. Repeating a command resumes it.

        python -m lesion_agreement.train -m model=linknet,deeplab
        python -m lesion_agreement.train -m data.root=DIR +test_sets.ph2=DIR training_set=all,best seed=0,1,2
        python -m lesion_agreement.train -m experiment=less_is_more data.root=DIR dry_run=true
        python -m lesion_agreement.train task=diagnosis recipe=quick data.root=DIR

      Tasks, with their models and experiments. task=NAME --help lists a task's keys.
        segmentation  linknet, deeplab, unet, fusionnet           less_is_more, less_is_more_as_run, recod_task1, demo,
                                                                  disputed_images, disputed_masks, suspect_masks
        diagnosis     timm, inception_v4, resnet152, densenet161  recod_task3
        attributes    pooled, patches                             recod_task2
        synthesis     pix2pixhd                                   recod_synthesis

      Segmentation also has fpn, segformer and the other architectures of segmentation-models-pytorch,
      and takes your own parts: +model._target_=MODULE.CLASS, +loss._target_, +augmentation._target_.

      Other groups:
        recipe        default, quick, probe (not for synthesis), paper, demo (the default without data.root);
                      for segmentation also recod
        loss          for segmentation: built_in, bce, dice, jaccard, focal, tversky, lovasz
        data          default, recod
        logger        tensorboard, mlflow
        launcher      slurm, ray
