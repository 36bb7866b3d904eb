# Other sources' diagnoses, by the seven classes of ISIC 2018 Task 3: those of the ISIC Archive (its third
# level, which settles the two below it), PH2, Dermofit and the Interactive Atlas of Dermoscopy.
# `names` mean the whole class, and `subtypes` a part of it. Letter case, commas and hyphens do not count.
#
# Not listed, since they could be more than one class or none: squamous cell carcinoma that is invasive or
# unspecified, melanoma metastasis, lentigo that is not called solar, melanosis, atypical proliferations.
MEL:
  names: [melanoma, malignant melanoma]
  subtypes:
    - melanoma, NOS
    - melanoma in situ
    - melanoma invasive
    - lentigo maligna
    - lentigo maligna melanoma
    - nodular melanoma
    - melanoma (in situ)
    - melanoma (less than 0.76 mm)
    - melanoma (0.76 to 1.5 mm)
    - melanoma (more than 1.5 mm)
NV:
  names: [nevus, naevus, nevi, melanocytic nevus, melanocytic nevi, ML]
  subtypes:
    - common nevus
    - atypical nevus
    - blue nevus
    - Clark nevus
    - combined nevus
    - congenital nevus
    - dermal nevus
    - recurrent nevus
    - Reed or Spitz nevus
BCC:
  names: [basal cell carcinoma]
  subtypes: []
AKIEC:
  names: []
  subtypes:
    - AK
    - actinic keratosis
    - actinic keratoses
    - solar or actinic keratosis
    - IEC
    - intraepithelial carcinoma
    - squamous cell carcinoma in situ
    - Bowen's disease
BKL:
  names: [benign keratosis, benign keratosis-like lesions]
  subtypes:
    - pigmented benign keratosis
    - SK
    - seborrheic keratosis
    - seborrhoeic keratosis
    - solar lentigo
    - lichen planus-like keratosis
    - lichenoid keratosis
DF:
  names: [dermatofibroma]
  subtypes: []
VASC:
  names: [vascular lesion, vascular lesions]
  subtypes: [angioma, hemangioma, haemangioma, angiokeratoma, PYO, pyogenic granuloma]
