# tools/site.py adds the pages from outside docs/, the API reference and the navigation.
site_name: lucid
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [tools/site.py]
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another host.
  navigation_depth: 2
validation:
  links:
    anchors: warn
    unrecognized_links: warn
