openapi: 3.1.0
info:
  title: A made-up school API that shares no path, field or auth scheme with Waqar
  version: "1"
security:
  - schoolKey: []
paths:
  /api/pupils:
    post:
      operationId: enrolPupil
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: { type: string }
                civil_number: { type: integer }
                fee: { type: number }
      responses:
        "201":
          description: Enrolled.
          content:
            application/json:
              schema:
                type: object
                properties:
                  pupil: { type: object, properties: { number: { type: integer } } }
        default: { $ref: "#/components/responses/Fault" }
  /api/pupils/{pupil}:
    get:
      operationId: getStudent
      parameters:
        - { name: pupil, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Identified" }
  /api/circles:
    post:
      operationId: openCircle
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [day], properties: { day: { type: string, format: date } } }
      responses:
        "201":
          description: Opened.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Identified" }
  /api/circles/{circle}/register:
    parameters:
      - $ref: "#/components/parameters/Circle"
    put:
      operationId: markRegister
      parameters:
        - { name: by, in: query, schema: { type: string } }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                marks:
                  type: array
                  items:
                    type: object
                    required: [pupil, here]
                    properties:
                      pupil: { type: integer }
                      here: { type: boolean }
                      remark: { type: [string, "null"] }
      responses:
        "200": { description: Marked. }
  /api/circles/{circle}/hearings:
    parameters:
      - $ref: "#/components/parameters/Circle"
    post:
      operationId: addHearing
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, properties: { pupil: { type: integer }, page: { type: integer, maximum: 604 } } }
      responses:
        "202":
          description: Taken.
          content:
            application/json:
              schema: { type: object, properties: { data: { $ref: "#/components/schemas/Identified" } } }
  /api/circles/{circle}/close:
    parameters:
      - $ref: "#/components/parameters/Circle"
    post:
      operationId: closeCircle
      responses:
        "204": { description: Closed. }
components:
  securitySchemes:
    schoolKey: { type: apiKey, in: header, name: X-School-Key }
  parameters:
    Circle: { name: circle, in: path, required: true, schema: { type: string } }
  responses:
    Fault:
      description: Refused.
      content:
        application/json:
          schema: { type: object, properties: { fault: { type: string }, hint: { type: string } } }
  schemas:
    Identified: { type: object, properties: { id: { type: string } } }
