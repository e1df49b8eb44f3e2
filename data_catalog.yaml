# Named data sets: `mngs index NAME` stands for their sources, index and settings.
# Paths start from this file's folder. docs/reference/catalog.md describes every key.

datasets:
  demo:
    description: The small collection that `mngs demo` writes and indexes.
    sources: demo/photos
    index: demo/index

  # The papers' data sets are not shipped. Put each where its `sources` says;
  # `mngs reproduce --list` says where to get those that are missing.

  cifar10:
    description: >-
      CIFAR-10: 32 x 32 colour images in ten classes: the binary archive, or folders of classes.
      From https://www.cs.toronto.edu/~kriz/cifar.html
    credit: Alex Krizhevsky, 2009
    sources: data/cifar10
    labels: folder

  cifar100:
    description: >-
      CIFAR-100: 32 x 32 colour images, in the same forms. The MNGS paper uses four classes.
      From https://www.cs.toronto.edu/~kriz/cifar.html
    credit: Alex Krizhevsky, 2009
    sources: data/cifar100
    labels: folder
    classes: [beetle, bicycle, chair, mountain]

  caltech256:
    description: >-
      Caltech-256: photos of objects, a folder for each class. From CaltechDATA
      (https://data.caltech.edu); ten classes are in the GitHub repository
      ChristophRaab/Office_Caltech_DA_Dataset.
    credit: Griffin, Holub and Perona, 2007
    sources: data/caltech256
    labels: folder

  corel1k:
    description: >-
      Corel-1k: 1,000 photos in ten classes, a folder for each class.
      A copy is in the GitHub repository singh-atenekom/image-retrieval.
    credit: Wang, Li and Wiederhold
    sources: data/corel1k
    labels: folder

  # Matrices, not folders of images: only `mngs reproduce` reads these.

  coil20:
    description: >-
      COIL-20: 20 objects from 72 angles, 32 x 32 grey, as `fea` and `gnd`.
    credit: Columbia University; prepared by Deng Cai
    sources: data/COIL20.mat

  pie:
    description: >-
      PIE, pose 27: faces of 68 people under changing light, 32 x 32 grey, as `fea` and `gnd`.
    credit: Carnegie Mellon University; prepared by Deng Cai
    sources: data/PIE_pose27.mat

  orl:
    description: >-
      ORL: ten images each of 40 faces, 32 x 32 grey, as `fea` and `gnd`.
    credit: AT&T Laboratories Cambridge; prepared by Deng Cai
    sources: data/ORL_32.mat

  handwritten:
    description: >-
      UCI Multiple Features: 2,000 handwritten digits, as five views and `gnd`.
    credit: UCI Machine Learning Repository
    sources: data/handwritten.mat
