site_name: longhold
site_description: An archive for the only copy of your data, readable with tar alone
site_dir: build/docs

# A broken link or anchor, or a page that is missing from the navigation, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docgen/mkdocs_hooks.py

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  features:
    - content.code.copy
    - navigation.footer
    - search.highlight

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # This makes the same anchors as repository browsers do.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Concepts: concepts.md
  - Guides:
      - For researchers:
          - guides/archive-files.md
          - guides/restore-files.md
          - guides/versions.md
          - guides/schedule.md
          - guides/mount.md
          - guides/free-disk-space.md
          - guides/find-files.md
          - guides/export.md
          - guides/use-a-server.md
          - guides/share.md
      - For archivists:
          - guides/deposit-packages.md
          - guides/upload-folder.md
          - guides/virus-scan.md
          - guides/file-formats.md
          - guides/schemas-and-file-types.md
          - guides/describe.md
          - guides/search-and-retrieve.md
          - guides/delete-data.md
          - guides/retention.md
          - guides/embargo.md
          - guides/preservation-report.md
          - guides/web-ui.md
      - For operators:
          - guides/second-copy.md
          - guides/removable-disks.md
          - guides/encryption.md
          - guides/use-s3-and-tape.md
          - guides/replace-a-disk.md
          - guides/verify-and-repair.md
          - guides/back-up-the-catalog.md
          - guides/choose-a-recovery.md
          - guides/my-computer-is-gone.md
          - guides/recover-the-catalog.md
          - guides/recover-without-longhold.md
          - guides/run-a-server.md
          - guides/accounts.md
          - guides/sign-in.md
          - guides/quotas.md
          - guides/deploy.md
          - guides/users-files.md
          - guides/monitoring.md
          - guides/pause-and-outages.md
          - guides/cluster.md
          - guides/upgrade.md
          - guides/scaling.md
      - Moving from NLDS or koala:
          - guides/from-nlds.md
          - guides/from-koala.md
  - Reference:
      - commands.md
      - scripting.md
      - settings.md
      - errors.md
      - stores.md
      - packages.md
      - e-ark.md
      - ndsa-levels.md
      - api.md
      - api-routes.md
      - python.md
      - nlds-config.md
      - format.md
      - reliability.md
      - performance.md
      - Changelog: CHANGELOG.md
  - Development:
      - architecture.md
      - internals.md
      - contributing.md
