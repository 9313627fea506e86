vars:
  IMAGE: card-coverage:1
  SHARED: /var/tmp/card-coverage # the Lua's builds, and ccache's second tier
  MAX_BUILD_KB: "4096"
  COVERAGE_GOAL: "90"

# Two made-up cards. A lease puts their ids into CARDS.
devices:
  card: { ids: [card0, card1], env: { CARDS: "{id}" } }

# What the YAML workflow's runner groups stand for.
runners:
  one-card: { kind: card, count: 1 }
  all-cards: { kind: card, count: all }
