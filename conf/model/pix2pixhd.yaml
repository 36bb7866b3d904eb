name: pix2pixhd
width: 64 # filters of the first layer, in the generator and the discriminators
downsamplings: 4 # halvings of the generator, and as many doublings
blocks: 9 # residual blocks between them
upsampling: resize # transposed | resize, which draws no chequerboard in a short training
use_class: true # the generator sees the diagnosis, where the data has one
encoder: resnet18.tv_in1k # in whose features the distance is taken
