openapi: 3.0.3
info:
  title: lazaret-api
  version: "1"
  description: >-
    Quarantines PDFs, scans them, has them checked in a sandbox, and publishes the ones that a person,
    or the app's policy, approves. It also scans objects in apps' own stores, and source archives.
    Paths under /checking are served only on the private listener. Responses may gain fields.
    A call outside /checking answers 400 to a query parameter that it does not list.
  license: {name: Apache-2.0}
tags:
  - {name: apps, description: The public listener}
  - {name: objects, description: "Stored objects, on the public listener. The two calls share 120 requests a minute for each app"}
  - {name: sources, description: "Snapshots of the packages that a commit names, on the public listener"}
  - {name: checkers, description: "The private listener. Every call answers 404 while checking is off"}

paths:
  /v1/proposals:
    post:
      operationId: propose
      tags: [apps]
      summary: Store and scan a PDF, or have a link fetched, and queue it for checking
      description: >-
        The id derives from the app, the subject, the proposer and the Idempotency-Key, so a retry finds the same
        proposal, even when no new proposal would be admitted. The status is 202 whatever the proposal's state.
      security: [{submit: []}]
      parameters:
        - {name: subject, in: query, required: true, description: The app's id for what the PDF belongs to, schema: {$ref: "#/components/schemas/Text"}}
        - {name: proposer, in: query, required: true, description: The app's id for its user, schema: {$ref: "#/components/schemas/Text"}}
        - {name: origin, in: query, description: The screen or thread in the app that the PDF came from, schema: {$ref: "#/components/schemas/Text"}}
        - {name: callback_path, in: query, description: The path that gets a callback for each change of state, schema: {$ref: "#/components/schemas/CallbackPath"}}
        - {name: wait, in: query, description: How long to wait for the verdict. More than 30s means 30s, schema: {type: string, example: 15s}}
        - {name: Idempotency-Key, in: header, required: true, schema: {$ref: "#/components/schemas/Text"}}
      requestBody:
        required: true
        description: At most 8 MiB, unless the app's policy or the server says otherwise. A form holds exactly one file, under any name.
        content:
          application/pdf: {schema: {type: string, format: binary}}
          multipart/form-data: {schema: {type: object, properties: {file: {type: string, format: binary}}}}
          application/json: {schema: {type: object, required: [url], properties: {url: {$ref: "#/components/schemas/Link"}}}}
      callbacks:
        changed:
          "{$request.query.callback_path}":
            post:
              summary: A proposal's state has changed. Notices can come twice, and out of order
              parameters: [{$ref: "#/components/parameters/Signature"}]
              requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ProposalNotice"}}}}
              responses: {default: {$ref: "#/components/responses/Receipt"}}
      responses:
        "202": {$ref: "#/components/responses/Proposal"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "410": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "415": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listProposals
      tags: [apps]
      summary: List the app's proposals, newest first
      security: [{submit: []}, {review: []}]
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: subject, in: query, schema: {$ref: "#/components/schemas/Text"}}
        - {name: proposer, in: query, description: "If it is given, it must not be empty", schema: {$ref: "#/components/schemas/Text"}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 200, default: 50}}
        - {name: after, in: query, description: The value of next in the previous page, schema: {$ref: "#/components/schemas/Id"}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [proposals, count]
                properties:
                  proposals: {type: array, items: {$ref: "#/components/schemas/Proposal"}}
                  count: {type: integer, description: The number of matching proposals on all pages}
                  next: {$ref: "#/components/schemas/Id"}
                  checksPaused: {type: boolean}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/proposals/{id}:
    get:
      operationId: getProposal
      tags: [apps]
      summary: Get a proposal, waiting while it is checking
      security: [{submit: []}, {review: []}]
      parameters:
        - $ref: "#/components/parameters/Id"
        - {name: wait, in: query, description: How long to wait for the verdict. More than 30s means 30s, schema: {type: string, example: 15s}}
      responses:
        "200": {$ref: "#/components/responses/Proposal"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: eraseProposal
      tags: [apps]
      summary: Erase a proposal in any state, with its file, pictures, subject, proposer and link
      description: The call can be repeated. Afterwards the proposal is not found, and a retry of its upload gets 410.
      security: [{review: []}]
      parameters: [{$ref: "#/components/parameters/Id"}]
      responses:
        "204": {description: The proposal is erased}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/proposals/{id}/preview:
    get:
      operationId: previewProposal
      tags: [apps]
      summary: Get the bytes of a checked or approved proposal
      security: [{review: []}]
      parameters: [{$ref: "#/components/parameters/Id"}]
      responses:
        "200": {$ref: "#/components/responses/File"}
        "206": {$ref: "#/components/responses/File"}
        "304": {description: The ETag in If-None-Match is the file's}
        "412": {$ref: "#/components/responses/Problem"}
        "416": {$ref: "#/components/responses/Problem"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/proposals/{id}/pictures/{page}:
    get:
      operationId: getPicture
      tags: [apps]
      summary: Get the picture of a page of a checked or approved proposal
      description: Pictures are stored just after the verdict, and the call waits for that, for 10 s at most.
      security: [{submit: []}, {review: []}]
      parameters:
        - $ref: "#/components/parameters/Id"
        - {name: page, in: path, required: true, description: From 1 to the number of entries in the proposal's pictures, schema: {type: integer, minimum: 1, maximum: 20}}
      responses:
        "200": {$ref: "#/components/responses/Picture"}
        "206": {$ref: "#/components/responses/Picture"}
        "304": {description: The ETag in If-None-Match is the picture's}
        "412": {$ref: "#/components/responses/Problem"}
        "416": {$ref: "#/components/responses/Problem"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/proposals/{id}/decision:
    post:
      operationId: decideProposal
      tags: [apps]
      summary: Approve or reject a checked proposal, once
      security: [{review: []}]
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [decision, sha256]
              properties:
                decision: {type: string, enum: [approve, reject]}
                sha256: {type: string, pattern: "^[0-9a-fA-F]{64}$", description: The SHA-256 of the bytes that the reviewer saw}
                reason: {$ref: "#/components/schemas/DecisionReason"}
      responses:
        "200": {$ref: "#/components/responses/Proposal"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/accepted/{id}:
    get:
      operationId: getAccepted
      tags: [apps]
      summary: Get the bytes of an approved proposal
      description: >-
        Supports a single Range, If-None-Match and If-Range. The ETag is the SHA-256 in quotes.
        A cache may keep the file, and must revalidate it each time.
      security: []
      parameters: [{$ref: "#/components/parameters/Id"}]
      responses:
        "200": {$ref: "#/components/responses/File"}
        "206": {$ref: "#/components/responses/File"}
        "304": {description: The ETag in If-None-Match is the file's}
        "412": {$ref: "#/components/responses/Problem"}
        "416": {$ref: "#/components/responses/Problem"}
        "400": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/availability:
    get:
      operationId: getAvailability
      tags: [apps]
      summary: Ask whether a proposal would be admitted now
      security: [{submit: []}, {review: []}]
      parameters:
        - {name: proposer, in: query, description: Also apply this proposer's limits, schema: {$ref: "#/components/schemas/Text"}}
        - {name: kind, in: query, schema: {type: string, enum: [upload, link], default: upload}}
      responses:
        "200":
          description: The answer
          content:
            application/json:
              schema:
                type: object
                required: [available]
                properties:
                  available: {type: boolean}
                  reason:
                    type: string
                    enum: [checking_off, schema_behind, scanner_not_ready, no_checker, links_off, no_fetcher, storage_full, bucket_unreachable, queue_full, proposer_busy, proposer_paused]
                  message: {type: string}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /api/cli/apps/{account}/{app}/store/scan/object:
    parameters:
      - {name: account, in: path, required: true, description: The account that the token belongs to, schema: {type: string, example: default}}
      - {name: app, in: path, required: true, description: The app that the token belongs to, schema: {type: string, example: default}}
    post:
      operationId: scanObject
      tags: [objects]
      summary: Queue the scan of the object at a key
      security: [{submit: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key]
              properties: {key: {$ref: "#/components/schemas/Key"}, callback_path: {$ref: "#/components/schemas/CallbackPath"}}
      callbacks:
        scanned:
          "{$request.body#/callback_path}":
            post:
              summary: The scan has reached a state other than pending. A notice can come twice
              parameters: [{$ref: "#/components/parameters/Signature"}]
              requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ObjectNotice"}}}}
              responses: {default: {$ref: "#/components/responses/Receipt"}}
      responses:
        "202":
          description: Queued
          content: {application/json: {schema: {type: object, required: [state], properties: {state: {type: string, enum: [pending]}}}}}
        "200":
          description: The state is unavailable. The scan is queued only if the reason is no_engine
          content: {application/json: {schema: {$ref: "#/components/schemas/ObjectStatus"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getObjectScan
      tags: [objects]
      summary: Get what is known of the object that is at a key now, waiting while it is pending
      description: An object that has no verdict is pending, and is queued by this call.
      security: [{submit: []}]
      parameters:
        - {name: key, in: query, required: true, description: "Encode a plus sign as %2B", schema: {$ref: "#/components/schemas/Key"}}
        - {name: wait, in: query, description: How long to wait while the state is pending. More than 30s means 30s, schema: {type: string, example: 15s}}
      responses:
        "200":
          description: Only clean means safe to serve
          content: {application/json: {schema: {$ref: "#/components/schemas/ObjectStatus"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /sbom/{slug}:
    put:
      operationId: putRepository
      tags: [sources]
      summary: Register a repository for catch-up, or replace its stored reference
      security: [{sources: []}]
      parameters: [{$ref: "#/components/parameters/Slug"}]
      requestBody: {$ref: "#/components/requestBodies/Reference"}
      responses:
        "200":
          description: What is stored
          content: {application/json: {schema: {$ref: "#/components/schemas/Repository"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /sbom/catch-up:
    get:
      operationId: catchUp
      tags: [sources]
      summary: List the repositories that were never attempted, and then those that have waited the longest
      security: [{sources: []}]
      parameters: [{name: limit, in: query, description: More than 1000 means 1000, schema: {type: integer, minimum: 1, default: 50}}]
      responses:
        "200":
          description: At most limit repositories
          content:
            application/json:
              schema: {type: object, required: [repositories], properties: {repositories: {type: array, items: {$ref: "#/components/schemas/Repository"}}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /sbom/{slug}/ingest:
    post:
      operationId: ingest
      tags: [sources]
      summary: Scan the reference in the request, once for each Idempotency-Key
      description: >-
        The call blocks until there is an outcome, for at most 10 minutes. The same key and request always get
        the same answer. The same key with another slug or reference gets 409.
      security: [{sources: []}]
      parameters:
        - $ref: "#/components/parameters/Slug"
        - {name: Idempotency-Key, in: header, required: true, schema: {$ref: "#/components/schemas/Text"}}
        - {name: X-Activity-Core-Operation-ID, in: header, description: "If it is given, it must equal the Idempotency-Key", schema: {$ref: "#/components/schemas/Text"}}
      requestBody: {$ref: "#/components/requestBodies/Reference"}
      responses:
        "200":
          description: The final answer. Every outcome but ingested has a code
          content:
            application/json:
              schema:
                type: object
                required: [outcome, message]
                properties:
                  outcome: {$ref: "#/components/schemas/IngestOutcome"}
                  code: {$ref: "#/components/schemas/IngestCode"}
                  message: {type: string, minLength: 1}
                  snapshot_id: {description: Present if the archive was scanned, allOf: [{$ref: "#/components/schemas/Id"}]}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /sbom/{slug}/snapshots:
    get:
      operationId: listSnapshots
      tags: [sources]
      summary: List a repository's snapshots, the latest request first
      security: [{sources: []}]
      parameters:
        - $ref: "#/components/parameters/Slug"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 200, default: 50}}
        - {name: after, in: query, description: The value of next in the previous page, schema: {$ref: "#/components/schemas/Id"}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                required: [snapshots]
                properties: {snapshots: {type: array, items: {$ref: "#/components/schemas/Provenance"}}, next: {$ref: "#/components/schemas/Id"}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /sbom/{slug}/snapshots/{id}:
    get:
      operationId: getSnapshot
      tags: [sources]
      summary: Get a snapshot, with its provenance
      security: [{sources: []}]
      parameters: [{$ref: "#/components/parameters/Slug"}, {$ref: "#/components/parameters/Id"}]
      responses:
        "200":
          description: The snapshot
          content:
            application/json:
              schema: {required: [manifests, packages], allOf: [{$ref: "#/components/schemas/Provenance"}, {$ref: "#/components/schemas/Contents"}]}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /sbom/{slug}/snapshots/{id}/cyclonedx:
    get:
      operationId: getCycloneDX
      tags: [sources]
      summary: Get an ingested snapshot as CycloneDX 1.6
      security: [{sources: []}]
      parameters: [{$ref: "#/components/parameters/Slug"}, {$ref: "#/components/parameters/Id"}]
      responses:
        "200":
          description: The bill of materials
          content: {application/vnd.cyclonedx+json: {schema: {type: object}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/session:
    post:
      operationId: openSession
      tags: [checkers]
      summary: Exchange a bootstrap secret for a session, which replaces the checker's previous session
      security: [{bootstrap: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [checkerId]
              properties:
                checkerId: {$ref: "#/components/schemas/CheckerId"}
                role: {type: string, description: "If it is given and is not the secret's role, the answer is 403"}
      responses:
        "200":
          description: The session
          content:
            application/json:
              schema:
                type: object
                required: [token, expiresAtUtc]
                properties: {token: {type: string}, expiresAtUtc: {$ref: "#/components/schemas/Time"}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        "429": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: endSession
      tags: [checkers]
      summary: Free the session's slot
      security: [{session: []}]
      responses:
        "204": {description: Ended}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/session/renew:
    post:
      operationId: renewSession
      tags: [checkers]
      summary: Keep the session live for another 120 s
      security: [{session: []}]
      responses:
        "200":
          description: Renewed; the token stays the same
          content:
            application/json:
              schema: {type: object, required: [expiresAtUtc], properties: {expiresAtUtc: {$ref: "#/components/schemas/Time"}}}
        "401": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/lease:
    post:
      operationId: lease
      tags: [checkers]
      summary: Ask for a job
      security: [{session: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [checkerId, contractVersions]
              properties:
                checkerId: {$ref: "#/components/schemas/CheckerId"}
                contractVersions: {type: array, items: {type: integer}}
                toolVersions: {type: object, maxProperties: 16, additionalProperties: {type: string, pattern: "^[0-9A-Za-z][0-9A-Za-z.+~_-]{0,63}$"}}
                waitSeconds: {type: integer, minimum: 0, description: More than 25 means 25}
      responses:
        "200":
          description: A lease. Its length is leaseExpiresAtUtc minus the Date header
          content:
            application/json:
              schema:
                type: object
                required: [contractVersion, jobId, attempt, leaseId, leaseExpiresAtUtc, limits]
                oneOf: [{required: [sha256, size, bytesPath]}, {required: [url]}, {required: [source]}]
                properties:
                  contractVersion: {type: integer, enum: [1]}
                  jobId: {$ref: "#/components/schemas/Id"}
                  attempt: {type: integer, minimum: 1, maximum: 2}
                  leaseId: {$ref: "#/components/schemas/LeaseId"}
                  leaseExpiresAtUtc: {$ref: "#/components/schemas/Time"}
                  limits: {type: object, required: [maxBytes, maxPages], properties: {maxBytes: {type: integer}, maxPages: {type: integer}}}
                  sha256: {$ref: "#/components/schemas/Sha256"}
                  size: {type: integer}
                  bytesPath: {type: string}
                  allow: {type: array, items: {$ref: "#/components/schemas/Exception"}}
                  disarm: {type: boolean, description: "If the file is refused, the checker should send a disarmed copy"}
                  pictures: {type: integer, minimum: 1, maximum: 20, description: "If the file passes, the checker should send pictures of this many of its first pages"}
                  source: {type: object, required: [repository, revision], properties: {repository: {type: string}, revision: {type: string}}}
                  url: {$ref: "#/components/schemas/Link"}
        "204": {description: "There is no work, the role has reached its lease rate, or the session already holds a lease"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/jobs/{id}/bytes:
    get:
      operationId: getLeasedBytes
      tags: [checkers]
      summary: Get the bytes of the session's current lease
      security: [{session: []}]
      parameters:
        - $ref: "#/components/parameters/Id"
        - {name: leaseId, in: query, required: true, schema: {$ref: "#/components/schemas/LeaseId"}}
      responses:
        "200": {$ref: "#/components/responses/File"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/jobs/{id}/result:
    post:
      operationId: reportResult
      tags: [checkers]
      summary: Report the facts of an inspection
      description: An unknown enum value, or a fact that is missing, makes the outcome incomplete.
      security: [{session: []}]
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Result"}
          application/vnd.lazaret.result:
            schema:
              type: string
              format: binary
              description: >-
                A Result on one line of at most 16 KiB, a line feed, and then the bytes that it announces: the copy,
                or each picture's pixels, row by row, with one byte each of red, green and blue.
      responses:
        "204": {description: "Accepted, or an identical replay of an accepted report"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/jobs/{id}/give-back:
    post:
      operationId: giveBack
      tags: [checkers]
      summary: End an inspect or a source lease, because the checker's host cannot do the job
      description: >-
        This counts as neither an attempt nor a strike. A job that is given back more times than its role's session cap
        ends as tool_unavailable, or as worker_failed if it is a source scan.
      security: [{session: []}]
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [leaseId], properties: {leaseId: {$ref: "#/components/schemas/LeaseId"}}}}}
      responses:
        "204": {description: The lease has ended}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/jobs/{id}/fetched:
    put:
      operationId: reportFetched
      tags: [checkers]
      summary: Send a link's download with both X- headers, or send a failureCode and no body
      security: [{session: []}]
      parameters:
        - $ref: "#/components/parameters/Id"
        - {name: leaseId, in: query, required: true, schema: {$ref: "#/components/schemas/LeaseId"}}
        - name: failureCode
          in: query
          description: Any other value means fetch_failed
          schema: {type: string, enum: [address_refused, too_many_redirects, too_large, not_pdf, fetch_failed]}
        - {name: X-Final-Url, in: header, schema: {$ref: "#/components/schemas/Link"}}
        - {name: X-Redirect-Count, in: header, schema: {type: integer, minimum: 0, maximum: 3}}
      requestBody: {content: {application/pdf: {schema: {type: string, format: binary}}}}
      responses:
        "204": {description: "Accepted, or an identical replay of an accepted report"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /checking/v1/jobs/{id}/snapshot:
    post:
      operationId: reportSnapshot
      tags: [checkers]
      summary: Report a source scan, in at most 32 MiB
      description: Without a failureCode, all of the archive's and the scanner's fields are required. An unknown failureCode means worker_failed.
      security: [{session: []}]
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Contents"
                - type: object
                  required: [leaseId, attempt]
                  properties:
                    leaseId: {$ref: "#/components/schemas/LeaseId"}
                    attempt: {type: integer}
                    failureCode: {$ref: "#/components/schemas/IngestCode"}
                    archiveSha256: {$ref: "#/components/schemas/Sha256"}
                    archiveSize: {type: integer}
                    scannerVersion: {type: string}
                    wall: {$ref: "#/components/schemas/Wall"}
                    profileDigests: {$ref: "#/components/schemas/ProfileDigests"}
      responses:
        "204": {description: "Accepted, or an identical replay of an accepted report"}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "403": {$ref: "#/components/responses/Problem"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Problem"}
        "413": {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    submit: {type: http, scheme: bearer, description: An app's submit token}
    review: {type: http, scheme: bearer, description: An app's review token}
    sources: {type: http, scheme: bearer, description: A submit token that has the scope sources}
    bootstrap: {type: http, scheme: bearer, description: A role's bootstrap secret}
    session: {type: http, scheme: bearer, description: A session's token}

  requestBodies:
    Reference:
      required: true
      content:
        application/json:
          schema:
            type: object
            properties:
              repo_slug: {type: string, description: "If it is given, it must equal the slug in the path"}
              source_ref: {$ref: "#/components/schemas/Reference"}

  parameters:
    Slug: {name: slug, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9._-]{1,100}$"}}
    Id: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    Signature:
      name: Carlos-Signature
      in: header
      required: true
      description: "t=<Unix seconds>, then for each key ,v1=<key id>:<hex HMAC-SHA256 of t, a dot and the raw body>"
      schema: {type: string, pattern: "^t=[0-9]+(,v1=[0-9a-f]{16}:[0-9a-f]{64})+$"}

  responses:
    Receipt:
      description: Any 2xx counts as delivered. A 5xx, a 429 or no answer in 10 s is retried after 1, 4 and 16 s. Anything else is final
    Proposal:
      description: The proposal
      content: {application/json: {schema: {$ref: "#/components/schemas/Proposal"}}}
    File:
      description: The bytes, each verified before it is sent. If stored bytes are damaged, the answer is a 500 or ends short of its Content-Length
      headers:
        X-Content-Sha256: {required: true, schema: {$ref: "#/components/schemas/Sha256"}}
      content: {application/pdf: {schema: {type: string, format: binary}}}
    Picture:
      description: A JPEG file that the API has encoded from a checker's pixels
      content: {image/jpeg: {schema: {type: string, format: binary}}}
    Problem:
      description: A refusal or a fault. 429 and 503 come with Retry-After
      content:
        application/problem+json:
          schema:
            type: object
            required: [status, code, title, detail]
            properties:
              status: {type: integer}
              title: {type: string}
              detail: {type: string}
              code:
                type: string
                enum: [
                  invalid_request, empty_file, body_incomplete, unsupported_contract, unauthorized, forbidden, not_found,
                  checking_off, method_not_allowed, idempotency_key_reused, not_checked, already_decided, wrong_digest,
                  subject_changed, stale_lease, too_large, body_too_large, unsupported_media_type, queue_full,
                  proposer_busy, proposer_paused, session_cap_reached, internal_error, busy, pdf_checking_unavailable,
                  links_off, no_callback_host, callbacks_not_configured, rate_limited, store_unreachable,
                  sources_off, no_source_worker, still_scanning, not_ingested, erased, range_not_satisfiable, precondition_failed]
              reason: {type: string, enum: [schema_behind, scanner_not_ready, no_checker, no_fetcher, storage_full, bucket_unreachable], description: Present if the code is pdf_checking_unavailable}

  schemas:
    Id: {type: string, pattern: "^[0-9a-f]{32}$"}
    Sha256: {type: string, pattern: "^[0-9a-f]{64}$"}
    Time: {type: string, format: date-time}
    Text: {type: string, maxLength: 512, description: At most 512 bytes of UTF-8 with no control characters}
    Link: {type: string, maxLength: 2048, description: "http or https on the default port, with no user information or fragment"}
    Key: {type: string, minLength: 1, maxLength: 1024, description: "At most 1,024 bytes of UTF-8, with no control characters, no . or .. segment, and no slash at its end"}
    CallbackPath:
      type: string
      maxLength: 1024
      description: >-
        A path and an optional query, appended to the app's callback URL. One leading slash; printable ASCII; no space,
        //, backslash, #, ;, @ or .. segment.
    CheckerId: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$"}
    LeaseId: {type: string, pattern: "^[A-Za-z0-9_-]{1,64}$"}
    Wall: {type: string, enum: [landlock, namespaces]}
    ProfileDigests: {type: object, maxProperties: 16, additionalProperties: {type: string, pattern: "^sha256:[0-9a-f]{64}$"}}
    State: {type: string, enum: [checking, checked, failed, blocked, approved, rejected]}
    Code:
      type: string
      enum: [
        not_pdf, too_large, malformed, encrypted, page_count, active_content, render_failed,
        timeout, crashed, limit_exceeded, sandbox_violation, tool_unavailable, download_failed, digest_mismatch,
        infected, scan_limit, scan_incomplete, scan_unavailable, copy_not_stored, inconclusive, lease_expired, not_picked_up, proposer_paused, known_abnormal, not_reviewed,
        address_refused, too_many_redirects, fetch_failed]
    Reason:
      type: string
      description: Tells apart the causes that share a code. Later releases may add more
      enum: [
        password, permissions_password, no_pages, too_many_pages, wrong_page_count, cut_short, also_zip, image_too_large, too_slow,
        xfa_only, portfolio, pages_changed, not_removed]
    DecisionReason: {type: string, maxLength: 1000, description: It has no control characters but line breaks and tabs}
    Exception: {type: string, enum: [invoice-xml, content-credentials, permissions-password]}
    Policy:
      type: object
      description: The app's policy when the proposal was made
      required: [maxBytes, maxPages]
      properties:
        maxBytes: {type: integer}
        maxPages: {type: integer}
        allow: {type: array, items: {$ref: "#/components/schemas/Exception"}}
        disarm: {type: boolean}
        autoApprove: {type: boolean}
    PictureSizes:
      type: array
      maxItems: 20
      items:
        type: object
        required: [width, height]
        properties: {width: {type: integer, minimum: 1, maximum: 513}, height: {type: integer, minimum: 1, maximum: 513}}
    Changes:
      type: object
      description: The differences between a disarmed copy and its original, as the checker reports them
      required: [removed, signatureVoided, changedPages]
      properties:
        removed:
          type: array
          minItems: 1
          items:
            type: string
            enum: [
              JavaScript, Launch, EmbeddedFile, XFA, Multimedia, FormData, AutoOpen, UnsafeLink,
              PermissionsPassword, LeadingBytes, TrailingBytes, ZIPArchive, Damage]
        signatureVoided: {type: boolean, description: "The original was signed, and its signature does not hold for the copy"}
        changedPages: {type: array, description: "The first 1,000 pages that look different. They differ only where something visible was removed", items: {type: integer, minimum: 1}}
    Digested: {type: object, required: [sha256, size], properties: {sha256: {$ref: "#/components/schemas/Sha256"}, size: {type: integer, minimum: 1}}}
    Result:
      type: object
      required: [leaseId, attempt, sha256, inspection]
      properties:
        leaseId: {$ref: "#/components/schemas/LeaseId"}
        attempt: {type: integer}
        sha256: {$ref: "#/components/schemas/Sha256"}
        inspection: {$ref: "#/components/schemas/Inspection"}
        failureCode: {$ref: "#/components/schemas/Code"}
        reason: {type: string, description: "A Reason. A value that is not known, or does not go with the failureCode, is ignored"}
        durations: {type: object, maxProperties: 16, additionalProperties: {type: integer, minimum: 0}}
        wall: {$ref: "#/components/schemas/Wall"}
        profileDigests: {$ref: "#/components/schemas/ProfileDigests"}
        pictures: {description: "The sizes of the pictures that follow, from the first page", allOf: [{$ref: "#/components/schemas/PictureSizes"}]}
        copy:
          description: The disarmed copy that follows. The other facts describe the refused original. A result cannot have both a copy and pictures
          allOf: [{$ref: "#/components/schemas/Digested"}, {$ref: "#/components/schemas/Changes"}]
    Scan:
      type: object
      required: [outcome, scannedAtUtc]
      properties:
        outcome: {type: string, enum: [clean, infected, limit_exceeded, encrypted, unsupported, unavailable]}
        threat: {type: string}
        engine: {type: string}
        signatureVersion: {type: integer}
        signatureDateUtc: {$ref: "#/components/schemas/Time"}
        scannedAtUtc: {$ref: "#/components/schemas/Time"}
    Inspection:
      type: object
      required: [outcome, pages, renderedPages, encrypted, activeContent]
      properties:
        outcome: {type: string, enum: [passed, refused, incomplete]}
        pages: {type: integer}
        renderedPages: {type: integer}
        encrypted: {type: boolean}
        activeContent:
          type: array
          items: {type: string, enum: [JavaScript, Launch, EmbeddedFile, XFA, Multimedia, FormData, AutoOpen, UnsafeLink]}
        exceptions: {type: array, description: The exceptions that the file needed. Content that they cover is not listed in activeContent, items: {$ref: "#/components/schemas/Exception"}}
        pdfVersion: {type: string, pattern: "^[0-9]\\.[0-9]{1,2}$"}
    Proposal:
      type: object
      required: [id, state, message, subject, proposer, size, policy, createdAtUtc, updatedAtUtc]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        state: {$ref: "#/components/schemas/State"}
        code: {$ref: "#/components/schemas/Code"}
        message: {type: string, minLength: 1, description: For people; it may change}
        subject: {$ref: "#/components/schemas/Text"}
        proposer: {$ref: "#/components/schemas/Text"}
        origin: {$ref: "#/components/schemas/Text"}
        url: {$ref: "#/components/schemas/Link"}
        finalUrl: {$ref: "#/components/schemas/Link"}
        redirects: {type: integer}
        sha256: {description: Missing while a link has not been fetched, allOf: [{$ref: "#/components/schemas/Sha256"}]}
        size: {type: integer}
        createdAtUtc: {$ref: "#/components/schemas/Time"}
        updatedAtUtc: {$ref: "#/components/schemas/Time"}
        checksPaused: {type: boolean, description: Checking is switched off}
        scan: {$ref: "#/components/schemas/Scan"}
        policy: {$ref: "#/components/schemas/Policy"}
        original:
          description: The file that was sent, once a disarmed copy has replaced it. The proposal's sha256, size, scan and facts are then the copy's
          allOf:
            - $ref: "#/components/schemas/Digested"
            - $ref: "#/components/schemas/Changes"
            - {type: object, required: [scan], properties: {scan: {$ref: "#/components/schemas/Scan"}}}
        pictures: {description: "The sizes of the pictures of the first pages. Present while the proposal is checked or approved", allOf: [{$ref: "#/components/schemas/PictureSizes"}]}
        decidedAtUtc: {description: Present while the proposal is approved or rejected, allOf: [{$ref: "#/components/schemas/Time"}]}
        decisionReason: {$ref: "#/components/schemas/DecisionReason"}
        facts:
          description: What the last checker reported. Rely on state for the verdict, and not on these facts
          allOf:
            - $ref: "#/components/schemas/Inspection"
            - type: object
              properties:
                failureCode: {$ref: "#/components/schemas/Code"}
                reason: {$ref: "#/components/schemas/Reason"}
                maxPages: {type: integer, description: "The page limit. Present if the file is over it"}
                wall: {$ref: "#/components/schemas/Wall"}
                profileDigests: {$ref: "#/components/schemas/ProfileDigests"}
    ProposalNotice:
      type: object
      required: [account, app, proposal]
      properties: {account: {type: string}, app: {type: string}, proposal: {$ref: "#/components/schemas/Proposal"}}
    ObjectState: {type: string, enum: [clean, infected, skipped, failed, denied, pending, gone, unavailable]}
    ObjectStatus:
      type: object
      required: [state]
      properties:
        state: {$ref: "#/components/schemas/ObjectState"}
        etag: {type: string, description: The ETag of the object that the state applies to. It has no quotes}
        recorded: {type: boolean, description: Whether the verdict is stored in the object's tags. Present only with a verdict}
        engine: {type: string, enum: [clamav], description: Missing for a verdict that was read from a tag}
        signature: {type: string, description: The version of ClamAV's signatures. Missing whenever engine is}
        reason: {type: string, enum: [too_large, password_protected, unsupported_format, not_requested, not_granted, encrypted, not_enabled, disabled, no_engine, callbacks_not_configured],
          description: The first three come with skipped; the others with unavailable}
        error: {type: string, description: A sentence for people that explains the reason}
    ObjectNotice:
      type: object
      required: [account, app, key, etag, verdict, recorded, engine, signature]
      properties:
        account: {type: string}
        app: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        etag: {type: string}
        verdict: {$ref: "#/components/schemas/ObjectState"}
        recorded: {type: boolean}
        engine: {type: string, description: "clamav, or empty if there was no scan, as for a verdict that was read from a tag"}
        signature: {type: string, description: "The version of ClamAV's signatures. Empty whenever engine is"}
    Reference:
      type: object
      nullable: true
      additionalProperties: false
      required: [kind, repository, revision, observed_ref, observed_at]
      properties:
        kind: {type: string, enum: [forgejo-archive-v1]}
        repository: {type: string, description: "The configured organisation, a slash and the slug"}
        revision: {type: string, pattern: "^[0-9a-f]{40}$"}
        observed_ref: {type: string, example: refs/heads/main, maxLength: 505}
        observed_at: {$ref: "#/components/schemas/Time"}
    Repository:
      type: object
      required: [repo_slug, source_ref, last_attempt_at, last_success_at]
      properties:
        repo_slug: {type: string}
        source_ref: {$ref: "#/components/schemas/Reference"}
        last_attempt_at: {type: string, format: date-time, nullable: true}
        last_success_at: {type: string, format: date-time, nullable: true}
    IngestOutcome: {type: string, enum: [ingested, no-manifest, ingest-error, source-unavailable, source-rejected]}
    IngestCode:
      type: string
      enum: [
        no_manifest, broken_manifest, no_reference, not_found, forge_failed, malformed_reference, slug_mismatch, off_host_redirect,
        download_timeout, archive_too_large, expanded_too_large, too_many_members, too_many_packages, malformed_archive,
        revision_mismatch, absolute_path, parent_path, outside_root, path_too_long, duplicate_member, link, device, fifo,
        unsupported_member, timeout, crashed, limit_exceeded, sandbox_violation, worker_failed, lease_expired]
    Provenance:
      type: object
      required: [
        id, repo_slug, outcome, source, observed_ref, observed_at, archive_sha256, archive_size, operation_id, scanner_version,
        wall, profile_digests, started_at, ended_at, manifest_count, package_count]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        repo_slug: {type: string}
        outcome: {$ref: "#/components/schemas/IngestOutcome"}
        source: {type: string, pattern: "^forgejo:.+@[0-9a-f]{40}$"}
        observed_ref: {type: string, description: "As the request gave it, and not verified"}
        observed_at: {$ref: "#/components/schemas/Time"}
        archive_sha256: {$ref: "#/components/schemas/Sha256"}
        archive_size: {type: integer}
        operation_id: {$ref: "#/components/schemas/Text"}
        scanner_version: {type: string, description: Syft's version}
        wall: {$ref: "#/components/schemas/Wall"}
        profile_digests: {$ref: "#/components/schemas/ProfileDigests"}
        started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        manifest_count: {type: integer}
        package_count: {type: integer}
    SourceText: {type: string, maxLength: 2048, description: "Untrusted text from the repository. It can hold markup and control characters"}
    Contents:
      type: object
      properties:
        manifests:
          type: array
          maxItems: 5000
          items:
            type: object
            required: [path, sha256, status]
            properties:
              path: {$ref: "#/components/schemas/SourceText"}
              sha256: {$ref: "#/components/schemas/Sha256"}
              status: {type: string, enum: [parsed, partial, broken]}
              detail: {$ref: "#/components/schemas/SourceText"}
        packages:
          type: array
          maxItems: 50000
          items:
            type: object
            required: [name, version, type, purl, manifest]
            properties:
              name: {$ref: "#/components/schemas/SourceText"}
              version: {$ref: "#/components/schemas/SourceText"}
              type: {$ref: "#/components/schemas/SourceText"}
              purl: {$ref: "#/components/schemas/SourceText"}
              manifest: {$ref: "#/components/schemas/SourceText"}
