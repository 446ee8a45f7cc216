"""An order and its confirmation mail, under a server that forks.

export DATABASE_URL=sqlite:///$PWD/shop.db SMTP_HOST=smtp.example.com
flask create-tables
gunicorn --workers 4 app:app
"""

import os
from pathlib import Path

import sqlalchemy as sa
from flask import Flask, abort, request

from reach import ErrorCode, Reach

orders = sa.Table(
    "orders",
    sa.MetaData(),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("email", sa.Text, nullable=False),
    sa.Column("item", sa.Text, nullable=False),
)
engine = sa.create_engine(os.environ["DATABASE_URL"])

# No worker yet: with --preload it would run in gunicorn's master. gunicorn.conf.py starts it.
reach = Reach(Path(__file__).with_name("reach.toml"), worker=False)
reach.init().unwrap()

app = Flask(__name__)


@app.cli.command()
def create_tables():
    orders.metadata.create_all(engine)


@app.post("/orders")
def place_order():
    email, item = request.form["email"], request.form["item"]
    with engine.begin() as connection:
        inserted = connection.execute(orders.insert().values(email=email, item=item))
        number = inserted.inserted_primary_key.number
        result = reach.enqueue(
            to=email,
            template="order-confirmed",
            vars={"number": number, "item": item},
            connection=connection,
        )
        # Raising inside the block rolls the order back too.
        if not result and result.error.code is ErrorCode.INVALID_RECIPIENT:
            abort(422, "That is not a mail address.")
        receipt = result.unwrap()
    return {"number": number, "queue_id": receipt.queue_id}, 201
