openapi: 3.0.3
info:
  title: Waqar API (unofficial reconstruction)
  version: 1.0.0-reconstruction
  description: |
    This is NOT Waqar's official document, and it has never been run against the live service.

    Waqar's guide to safe writes gives: which writes exist, JSON bodies of at most 1 MiB with no
    unknown field, 1 to 1,000 distinct students in an attendance batch, absent and null in a patch,
    the Idempotency-Key header with its two 409 codes, and `data.id` and `Location` on a 201.

    Everything else is assumed and carries `x-assumed`: `true` for a whole element, or a list of
    the parts that are assumed. There is no default host.
servers:
  - url: /
    description: Relative to the base URL that the application configures.
security:
  - apiKey: []
paths:
  /v1/students:
    get:
      operationId: listStudents
      summary: List students
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: students:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/ExternalID"
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/StudentPage" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createStudent
      summary: Create a student
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: students:write
      parameters:
        - $ref: "#/components/parameters/RequiredIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/NewStudent" }
      responses:
        "201":
          description: Created.
          headers:
            Location: { $ref: "#/components/headers/Location" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/StudentAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/students/{student_id}:
    parameters:
      - $ref: "#/components/parameters/StudentID"
    get:
      operationId: getStudent
      summary: Read a student
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: students:read
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/StudentAnswer" }
        default: { $ref: "#/components/responses/Error" }
    patch:
      operationId: updateStudent
      summary: Update a student
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: students:write
      parameters:
        - $ref: "#/components/parameters/OptionalIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/StudentPatch" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/StudentAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List sessions
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: sessions:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/SessionPage" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createSession
      summary: Create a session
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: sessions:write
      parameters:
        - $ref: "#/components/parameters/RequiredIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/NewSession" }
      responses:
        "201":
          description: Created.
          headers:
            Location: { $ref: "#/components/headers/Location" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/SessionAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/sessions/{session_id}:
    parameters:
      - $ref: "#/components/parameters/SessionID"
    get:
      operationId: getSession
      summary: Read a session
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: sessions:read
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/SessionAnswer" }
        default: { $ref: "#/components/responses/Error" }
    patch:
      operationId: updateSession
      summary: Update an open session
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: sessions:write
      parameters:
        - $ref: "#/components/parameters/OptionalIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/SessionPatch" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/SessionAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/sessions/{session_id}/finalize:
    parameters:
      - $ref: "#/components/parameters/SessionID"
    post:
      operationId: finalizeSession
      summary: Finalize a session
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: sessions:write
      parameters:
        - $ref: "#/components/parameters/OptionalIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Finalization" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/SessionAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/sessions/{session_id}/attendance:
    parameters:
      - $ref: "#/components/parameters/SessionID"
    get:
      operationId: listAttendance
      summary: List a session's attendance
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: attendance:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AttendancePage" }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: putAttendance
      summary: Set attendance for the students sent, leaving the others as they were
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: attendance:write
      parameters:
        - $ref: "#/components/parameters/RequiredIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/AttendanceBatch" }
      responses:
        "200":
          description: Done.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AttendanceAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/sessions/{session_id}/recitations:
    parameters:
      - $ref: "#/components/parameters/SessionID"
    get:
      operationId: listRecitations
      summary: List a session's recitations
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: recitations:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/RecitationPage" }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: createRecitation
      summary: Record a recitation
      x-assumed: [path, method, operationId, scope, body, response]
      x-scope: recitations:write
      parameters:
        - $ref: "#/components/parameters/RequiredIdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/NewRecitation" }
      responses:
        "201":
          description: Created.
          headers:
            Location: { $ref: "#/components/headers/Location" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/RecitationAnswer" }
        "409": { $ref: "#/components/responses/Error" }
        "422": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }
  /v1/learning-plans:
    get:
      operationId: listLearningPlans
      summary: List learning plans
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: learning_plans:read
      parameters:
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/LearningPlanPage" }
        default: { $ref: "#/components/responses/Error" }
  /v1/learning-plans/{learning_plan_id}:
    parameters:
      - $ref: "#/components/parameters/LearningPlanID"
    get:
      operationId: getLearningPlan
      summary: Read a learning plan
      x-assumed: [path, method, operationId, scope, parameters, response]
      x-scope: learning_plans:read
      responses:
        "200":
          description: Found.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/LearningPlanAnswer" }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    apiKey: { type: http, scheme: bearer, x-assumed: true }
  headers:
    Location:
      description: Where the new resource can be read.
      schema: { type: string }
  parameters:
    RequiredIdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: Repeating a key with the same request within 7 days replays the stored response.
      schema: { type: string, minLength: 1, maxLength: 255, pattern: "^[!-~]+$" }
    OptionalIdempotencyKey:
      name: Idempotency-Key
      in: header
      required: false
      description: Repeating a key with the same request within 7 days replays the stored response.
      schema: { type: string, minLength: 1, maxLength: 255, pattern: "^[!-~]+$" }
    StudentID:
      name: student_id
      in: path
      required: true
      x-assumed: [name]
      schema: { type: string, format: uuid }
    SessionID:
      name: session_id
      in: path
      required: true
      x-assumed: [name]
      schema: { type: string, format: uuid }
    LearningPlanID:
      name: learning_plan_id
      in: path
      required: true
      x-assumed: [name]
      schema: { type: string, format: uuid }
    Cursor:
      name: cursor
      in: query
      description: The next_cursor of the previous page.
      x-assumed: true
      schema: { type: string }
    Limit:
      name: limit
      in: query
      description: The maximum number of items in the page.
      x-assumed: true
      schema: { type: integer, minimum: 1 }
    ExternalID:
      name: external_id
      in: query
      description: Selects the students with this external_id.
      x-assumed: true
      schema: { type: string }
  responses:
    Error:
      description: |
        An error. Documented 409 codes: `idempotency_key_conflict` and
        `idempotency_request_in_progress`. Assumed: `session_finalized`.
      x-assumed: [envelope, statuses other than 409 and 422]
      content:
        application/json:
          schema: { $ref: "#/components/schemas/ErrorAnswer" }
  schemas:
    Gender:
      description: A student's gender. The values are assumed.
      type: string
      x-assumed: true
      enum: [male, female]
    StudentStatus:
      description: A student's enrollment status. The values are assumed.
      type: string
      x-assumed: true
      enum: [active, inactive, graduated]
    SessionStatus:
      description: Whether a session can still be changed. The values are assumed.
      type: string
      x-assumed: true
      enum: [open, finalized]
    AttendanceStatus:
      description: A student's attendance in one session. The values are assumed.
      type: string
      x-assumed: true
      enum: [present, absent, late, excused]
    RecitationType:
      description: The purpose of a recitation. The values are assumed.
      type: string
      x-assumed: true
      enum: [memorization, review, test]
    Evaluation:
      description: The teacher's grade for a recitation. The values are assumed.
      type: string
      x-assumed: true
      enum: [excellent, very_good, good, acceptable, repeat]
    NewStudent:
      description: A student to enroll.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [full_name]
      properties:
        full_name: { type: string, minLength: 1, description: The student's full name. }
        external_id: { type: string, description: The student's id in your own system. }
        gender: { $ref: "#/components/schemas/Gender" }
        date_of_birth: { type: string, format: date, description: The date of birth in the Gregorian calendar. }
        guardian_name: { type: string, description: The name of the student's guardian. }
        guardian_phone: { type: string, description: The guardian's phone number. }
        notes: { type: string, description: Free-form text. }
    StudentPatch:
      description: Changes to a student. An absent field is unchanged; null clears it.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      properties:
        full_name: { type: string, minLength: 1, description: The student's full name. }
        external_id: { type: string, nullable: true, description: The student's id in your own system. }
        gender:
          description: The student's gender, or null.
          type: string
          nullable: true
          enum: [male, female, null]
          x-go-type: Gender
        date_of_birth: { type: string, format: date, nullable: true, description: The date of birth in the Gregorian calendar. }
        guardian_name: { type: string, nullable: true, description: The name of the student's guardian. }
        guardian_phone: { type: string, nullable: true, description: The guardian's phone number. }
        notes: { type: string, nullable: true, description: Free-form text. }
        status: { $ref: "#/components/schemas/StudentStatus" }
    Student:
      description: A student as the server stores it.
      type: object
      x-assumed: true
      required: [id, full_name, status]
      properties:
        id: { type: string, format: uuid, description: The id that the server assigned. }
        full_name: { type: string, minLength: 1, description: The student's full name. }
        external_id: { type: string, nullable: true, description: The student's id in your own system. }
        gender:
          description: The student's gender, or null.
          type: string
          nullable: true
          enum: [male, female, null]
          x-go-type: Gender
        date_of_birth: { type: string, format: date, nullable: true, description: The date of birth in the Gregorian calendar. }
        guardian_name: { type: string, nullable: true, description: The name of the student's guardian. }
        guardian_phone: { type: string, nullable: true, description: The guardian's phone number. }
        notes: { type: string, nullable: true, description: Free-form text. }
        status: { $ref: "#/components/schemas/StudentStatus" }
    NewSession:
      description: A session to open.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [date]
      properties:
        date: { type: string, format: date, description: The day of the session in the Gregorian calendar. }
        title: { type: string, description: A display name. }
        notes: { type: string, description: Free-form text. }
    SessionPatch:
      description: Changes to a session. An absent field is unchanged; null clears it.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      properties:
        date: { type: string, format: date, description: The day of the session in the Gregorian calendar. }
        title: { type: string, nullable: true, description: A display name. }
        notes: { type: string, nullable: true, description: Free-form text. }
    Session:
      description: A session as the server stores it.
      type: object
      x-assumed: true
      required: [id, date, status]
      properties:
        id: { type: string, format: uuid, description: The id that the server assigned. }
        date: { type: string, format: date, description: The day of the session in the Gregorian calendar. }
        title: { type: string, nullable: true, description: A display name. }
        notes: { type: string, nullable: true, description: Free-form text. }
        status: { $ref: "#/components/schemas/SessionStatus" }
    Finalization:
      description: An empty object.
      type: object
      x-assumed: true
      additionalProperties: false
    AttendanceRecord:
      description: One student's attendance in a session.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [student_id, status]
      properties:
        student_id: { type: string, format: uuid, description: The id of the student. }
        status: { $ref: "#/components/schemas/AttendanceStatus" }
        note: { type: string, description: Free-form text about this attendance record. }
    AttendanceBatch:
      description: Attendance for 1 to 1,000 students, each once.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [records]
      properties:
        records:
          description: One record for each student.
          type: array
          minItems: 1
          maxItems: 1000
          items: { $ref: "#/components/schemas/AttendanceRecord" }
    Attendance:
      description: The attendance of the students that were sent.
      type: object
      x-assumed: true
      required: [session_id, records]
      properties:
        session_id: { type: string, format: uuid, description: The id of the session. }
        records:
          description: One record for each student.
          type: array
          items: { $ref: "#/components/schemas/AttendanceRecord" }
    Verse:
      description: A position in the Quran.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [surah, ayah]
      properties:
        surah: { type: integer, minimum: 1, maximum: 114, description: The surah number from 1 to 114. }
        ayah: { type: integer, minimum: 1, description: The ayah number within the surah. The first is 1. }
    QuranRange:
      description: From one verse to another, both included. Across surahs it may run backwards.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [from, to]
      properties:
        from: { $ref: "#/components/schemas/Verse" }
        to: { $ref: "#/components/schemas/Verse" }
    NewRecitation:
      description: A recitation to record.
      type: object
      x-assumed: [fields]
      additionalProperties: false
      required: [student_id, type, range]
      properties:
        student_id: { type: string, format: uuid, description: The id of the student. }
        type: { $ref: "#/components/schemas/RecitationType" }
        range: { $ref: "#/components/schemas/QuranRange" }
        evaluation: { $ref: "#/components/schemas/Evaluation" }
        mistakes: { type: integer, minimum: 0, description: The number of mistakes. }
        notes: { type: string, description: Free-form text. }
    Recitation:
      description: A recitation as the server stores it.
      type: object
      x-assumed: true
      required: [id, session_id, student_id, type, range]
      properties:
        id: { type: string, format: uuid, description: The id that the server assigned. }
        session_id: { type: string, format: uuid, description: The id of the session. }
        student_id: { type: string, format: uuid, description: The id of the student. }
        type: { $ref: "#/components/schemas/RecitationType" }
        range: { $ref: "#/components/schemas/QuranRange" }
        evaluation: { $ref: "#/components/schemas/Evaluation" }
        mistakes: { type: integer, minimum: 0, description: The number of mistakes. }
        notes: { type: string, description: Free-form text. }
    LearningPlan:
      description: What a student is to learn. Read-only in v1.
      type: object
      x-assumed: true
      required: [id, student_id, title]
      properties:
        id: { type: string, format: uuid, description: The id that the server assigned. }
        student_id: { type: string, format: uuid, description: The id of the student. }
        title: { type: string, description: A display name. }
        range: { $ref: "#/components/schemas/QuranRange" }
    StudentAnswer:
      description: The envelope of one resource.
      type: object
      x-assumed: [all but data.id]
      required: [data]
      properties:
        data: { $ref: "#/components/schemas/Student" }
    StudentPage:
      description: One page of a list. The last has no next_cursor.
      type: object
      x-assumed: true
      required: [data]
      properties:
        data:
          description: The items of this page.
          type: array
          items: { $ref: "#/components/schemas/Student" }
        next_cursor: { type: string, nullable: true, description: The cursor of the next page. It is absent or null on the last page. }
    SessionAnswer:
      description: The envelope of one resource.
      type: object
      x-assumed: [all but data.id]
      required: [data]
      properties:
        data: { $ref: "#/components/schemas/Session" }
    SessionPage:
      description: One page of a list. The last has no next_cursor.
      type: object
      x-assumed: true
      required: [data]
      properties:
        data:
          description: The items of this page.
          type: array
          items: { $ref: "#/components/schemas/Session" }
        next_cursor: { type: string, nullable: true, description: The cursor of the next page. It is absent or null on the last page. }
    AttendanceAnswer:
      description: The envelope of one resource.
      type: object
      x-assumed: [all but data.id]
      required: [data]
      properties:
        data: { $ref: "#/components/schemas/Attendance" }
    AttendancePage:
      description: One page of a list. The last has no next_cursor.
      type: object
      x-assumed: true
      required: [data]
      properties:
        data:
          description: The items of this page.
          type: array
          items: { $ref: "#/components/schemas/AttendanceRecord" }
        next_cursor: { type: string, nullable: true, description: The cursor of the next page. It is absent or null on the last page. }
    RecitationAnswer:
      description: The envelope of one resource.
      type: object
      x-assumed: [all but data.id]
      required: [data]
      properties:
        data: { $ref: "#/components/schemas/Recitation" }
    RecitationPage:
      description: One page of a list. The last has no next_cursor.
      type: object
      x-assumed: true
      required: [data]
      properties:
        data:
          description: The items of this page.
          type: array
          items: { $ref: "#/components/schemas/Recitation" }
        next_cursor: { type: string, nullable: true, description: The cursor of the next page. It is absent or null on the last page. }
    LearningPlanAnswer:
      description: The envelope of one resource.
      type: object
      x-assumed: [all but data.id]
      required: [data]
      properties:
        data: { $ref: "#/components/schemas/LearningPlan" }
    LearningPlanPage:
      description: One page of a list. The last has no next_cursor.
      type: object
      x-assumed: true
      required: [data]
      properties:
        data:
          description: The items of this page.
          type: array
          items: { $ref: "#/components/schemas/LearningPlan" }
        next_cursor: { type: string, nullable: true, description: The cursor of the next page. It is absent or null on the last page. }
    ErrorAnswer:
      description: The envelope of an error response. The same members are also accepted at the top level.
      type: object
      x-assumed: true
      required: [error]
      properties:
        error: { $ref: "#/components/schemas/Problem" }
    Problem:
      description: Why a request was rejected.
      type: object
      x-assumed: true
      required: [code]
      properties:
        code: { type: string, description: A machine-readable error code. }
        message: { type: string, description: A human-readable explanation. }
        details:
          description: The errors of individual fields.
          type: array
          items: { $ref: "#/components/schemas/ProblemDetail" }
        request_id: { type: string, description: The server's id for the request. }
    ProblemDetail:
      description: What is wrong with one field.
      type: object
      x-assumed: true
      properties:
        field: { type: string, description: The path of the invalid field. }
        message: { type: string, description: A human-readable explanation. }
