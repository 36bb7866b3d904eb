name: built_in # chosen by loss=NAME: built_in (binary cross-entropy and a Jaccard term) | bce | dice | jaccard | focal | tversky | lovasz
