defaults:
  - command
  - _self_

checkpoint: ??? # a best.ckpt, a run, a study of seeds or folds, or a list; several are averaged
images: null # a folder, an image, a manifest, or a list; masks among them are left alone
output_dir: null # by default outputs/predictions/<name of images>
flips: false # average over the image and its three mirror images; this and the keys down to onnx are for segmentation
fill_holes: false # add the skin that the lesion encloses
largest_component: false # keep the largest connected part
probabilities: false # also write probabilities/<id>_probability.png
overlays: false # also write overlays/<id>_overlay.jpg
measurements: false # also write lesions.csv, with each lesion's area and longest diameter, and measurements.csv
mm_per_pixel: null # the images' scale, such as 0.02: measure in millimetres too
coverage: null # such as 0.9: also write inner/ and outer/, which hold that share of annotators' outlines
style: null # of a network with model.styles; null: the one that its validation masks chose
style_from: null # a few images with your own masks, which choose the style
onnx: null # export a segmentation model to this file; images is then optional
allow_import: null # the module of your own network, whose code is then run; or a list
replicas: null # diagnosis, attributes: augmented views to average; by default as in training
seed: 0 # of those views
min_superpixels: null # attributes: fewer superpixels than this are erased; by default as in training
accelerator: auto # auto, cpu or gpu
cache_dir: null # for superpixels and style_from; null: the user's cache folder

hydra:
  help:
    header: |
      Write the challenge's files for the checkpoint's task: <id>_segmentation.png,
      <id>_attribute_<name>.png or predictions.csv. Masks have their image's size.
      verdicts.csv says which predictions to check, and which pictures are unfamiliar.

        python -m lesion_agreement.predict checkpoint=outputs/mine images=photos
        python -m lesion_agreement.predict checkpoint=best.ckpt images=arm.jpg overlays=true measurements=true
        python -m lesion_agreement.predict 'checkpoint=[RUN_A,RUN_B]' images=photos flips=true fill_holes=true
        python -m lesion_agreement.predict checkpoint=outputs/mine onnx=outputs/model.onnx
