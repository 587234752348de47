# Each target sets up .venv from the lock file when it must.
OLDEST := $(shell cat .python-version)
# That Python if it is installed, or else the default one. The default is looked for outside this folder,
# because here pyenv would insist on .python-version.
executable = -c 'import sys; print(sys.executable)' 2>/dev/null
ifndef PYTHON
PYTHON := $(shell python$(OLDEST) $(executable) || (cd / && python3 $(executable)))
endif
version_of = $(shell "$(1)" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
VERSION := $(call version_of,$(PYTHON))
ifneq ($(shell printf '%s\n' $(OLDEST) $(or $(VERSION),0) | sort -V | head -n 1),$(OLDEST))
$(error sar_nb needs Python $(OLDEST) or later, and found $(or $(VERSION),none). Name one with PYTHON=/path/to/python)
endif

BIN := .venv/bin
READY := .venv/.ready-$(VERSION)
PROFILE ?= quick
PORT ?= 8000

.PHONY: install run test check export docs serve bench peers lock

install: $(READY)

# make run DATA=path/to/data PROFILE=cpu
run: $(READY)
	$(BIN)/sar-nb run $(if $(DATA),"$$DATA") --profile $(PROFILE)

test: $(READY)
	$(BIN)/pytest -n 2

check: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# After editing a notebook: strip its outputs, and write sar_nb/ and README.md from it.
export: $(READY)
	grep -rl --include='*.ipynb' '"output_type"' nbs | xargs -r $(BIN)/jupyter nbconvert --clear-output --inplace
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export
	$(BIN)/jupyter nbconvert --log-level ERROR --to markdown --stdout nbs/index.ipynb | sed -E 's|\]\(([a-z0-9_/-]+\.[a-z]+)|](nbs/\1|g' > README.md

# Needs Quarto. make docs RUN=outputs/my-run renders the handbook from your own run.
docs: $(READY)
	$(BIN)/python -m sar_nb.app.site.build --profile $(PROFILE) $(if $(RUN),--run "$$RUN")

# The site's search needs a server. make serve PORT=9000
serve:
	@test -f _docs/index.html || { echo "There is no site yet. Build it with: make docs" >&2; exit 1; }
	"$(PYTHON)" -m http.server $(PORT) --bind 127.0.0.1 --directory _docs

# The speed targets, on an idle machine. With SAR_NB_DATA, also those that need MSTAR and SSDD.
bench: peers
	.venv-peers/bin/python -m sar_nb bench speed $(if $(SAR_NB_DATA),"$$SAR_NB_DATA/mstar")
	$(BIN)/sar-nb bench interfaces $(if $(SAR_NB_DATA),"$$SAR_NB_DATA/ssdd")
	$(if $(SAR_NB_DATA),$(BIN)/sar-nb bench training "$$SAR_NB_DATA/ssdd" -p benchmark ssdd-47)
	$(if $(SAR_NB_DATA),.venv-peers/bin/python -m sar_nb bench search "$$SAR_NB_DATA/ssdd" -p benchmark ssdd-47)
	$(if $(SAR_NB_DATA),$(BIN)/sar-nb bench time-to-accuracy "$$SAR_NB_DATA/ssdd" -p benchmark ssdd-47)
	$(if $(SAR_NB_DATA),$(BIN)/sar-nb bench sampling "$$SAR_NB_DATA/mstar" -p benchmark mstar-10)

# albumentationsx and sahi are peers and no dependencies, so they get an environment of their own on top of ours.
peers: .venv-peers/.ready
.venv-peers/.ready: $(READY)
	$(BIN)/python -m venv --clear .venv-peers
	$(BIN)/python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$(.venv-peers/bin/python -c 'import site; print(site.getsitepackages()[0])')/sar_nb.pth"
	.venv-peers/bin/pip install -q albumentationsx==2.5.1 fire
	.venv-peers/bin/pip install -q --no-deps sahi==0.12.8  # it would bring a second OpenCV
	touch $@

# The lock is a list of constraints, so packages that only Linux needs are skipped elsewhere.
# A .venv that another version of Python made is emptied first.
$(READY): requirements.lock settings.ini
	"$(PYTHON)" -m venv $(if $(filter $(VERSION),$(call version_of,$(BIN)/python)),,--clear) .venv
	$(BIN)/pip install -q -c requirements.lock -e ".[dev,ray]"
	touch $@

lock: $(READY)
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip > requirements.lock
