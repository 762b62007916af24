"""Which revisions a service should have, and how many pods each. Pure.

`plan.plan_rollout` moves each revision through these states. A state is not stored by name: it
follows from the fields of the revision's `Record` that are in brackets.

              the spec asks for it
                       |
                       v            its pod fails, or yields its room
    +----------->  CANDIDATE  ---------------------------------------->  REFUSED
    |                |  ^  ^                                        (refusal.retry_at)
    |       a pod is |  |  +------------------------------------------------+
    |      available |  |               the back-off ends, unless refusal.final
    |                |  | all its pods fail, and an
    |                v  | earlier revision takes over
    |            STEPPING UP
    |       (the highest promotion)
    |                |
    |                | all replicas are available
    |                v
    |            ROLLED OUT
    |           (rolled_out)
    |                |
    |                | another is promoted, which may also end STEPPING UP
    |                v
    +------------ OUTGOING  ----------------------------------------->  DISCARDED
     the spec   (a lower promotion)     it has no pod, and is not the fallback
     goes back

- A candidate has one pod, or all of them if no other revision has any. It has none while it is
  `blocked_by` a missing ConfigMap, or a contract that has yet to be read. Once the spec asks for
  another, it is outgoing, refused or not.
- It is promoted only once its contract has been read, or a pod has failed to give it in time.
- A refused revision is tried again after 10 s, doubling to 5 minutes. A refusal is final if a try
  costs a serving pod: under ReplaceFirst, or with a higher priority.
- The revision that is stepping up or rolled out is the serving one. Outgoing revisions shrink as it
  grows. One that has served stays at zero as the fallback, with its frozen template.
- A revision that `status.history` lists is retired in place of being discarded. See `history`.
- If the serving revision's pinned bytes are gone (`lost`), it starts no further pod, and the new
  bytes become a candidate of their own. See `pins`.
- A canary's revisions go through the same states, in a plan of their own. See `canary`.
"""
