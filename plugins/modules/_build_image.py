DOCUMENTATION = r"""
module: _build_image
short_description: Build the gpushare image, as archives that last for this run or into a registry
description: Private to this collection's roles; it may change in any release. It runs as an action on the controller.
author: The fractional.gpu authors
options:
  architectures: {description: The archives to write., type: list, elements: str, required: true}
  push: {description: The repository to push to unless the image is there., type: str}
  registry: {description: A mirror of the base image., type: str}
"""
