BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: env
env: .venv/.ready

.venv/.tools: dev/tools.txt
	@dev/conda "$(CURDIR)/.venv" $$(cat dev/tools.txt)
	@touch $@

# The link makes the checkout an installed collection for this environment's Ansible.
.venv/.ready: .venv/.tools dev/requirements.txt pyproject.toml
	@echo "Installing Ansible and the test tools into .venv"
	@"$(BIN)/uv" pip install --quiet --system-certs --python "$(BIN)/python" -r dev/requirements.txt -e .
	@site=$$("$(BIN)/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))') && \
	  mkdir -p "$$site/ansible_collections/fractional" .venv/mypy && \
	  ln -sfn "$(CURDIR)" .venv/mypy/collection && \
	  ln -sfn "$(CURDIR)" "$$site/ansible_collections/fractional/gpu"
	@touch $@
