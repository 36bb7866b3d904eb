# Other sources' names for the seven classes of ISIC 2018 Task 3. Letter case and punctuation do not count.
# A name that could mean more than one class, or none, is not listed: squamous cell carcinoma (invasive or
# unspecified), melanoma metastasis, lentigo (unspecified), atypical melanocytic proliferation.
MEL:
  names:
  - melanoma
  - malignant melanoma
  subtypes:
  - melanoma, NOS
  - melanoma in situ
  - melanoma invasive
  - lentigo maligna
  - lentigo maligna melanoma
  - nodular melanoma
NV:
  names:
  - nevus
  - naevus
  - nevi
  - melanocytic nevus
  - melanocytic nevi
  subtypes:
  - common nevus
  - atypical nevus
BCC:
  names:
  - basal cell carcinoma
  subtypes: []
AKIEC:
  names: []
  subtypes:
  - AK
  - actinic keratosis
  - actinic keratoses
  - solar or actinic keratosis
  - squamous cell carcinoma in situ
  - intraepithelial carcinoma
  - Bowen's disease
BKL:
  names:
  - benign keratosis
  subtypes:
  - pigmented benign keratosis
  - seborrheic keratosis
  - seborrhoeic keratosis
  - solar lentigo
  - lichen planus like keratosis
  - lichenoid keratosis
DF:
  names:
  - dermatofibroma
  subtypes: []
VASC:
  names:
  - vascular lesion
  subtypes:
  - angioma
  - hemangioma
  - haemangioma
  - angiokeratoma
  - pyogenic granuloma
